#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "formats/keras/python_code.h"

namespace {

void check(std::string_view text) {
  using cnnscope::keras::Term;
  const auto terms = cnnscope::keras::read_arithmetic(text);
  if (!terms) return;
  if (terms->front().kind != Term::Kind::argument || terms->back().kind == Term::Kind::number)
    std::abort();
  for (size_t i = 1; i < terms->size(); ++i) {
    const Term& term = (*terms)[i];
    if (term.kind == Term::Kind::argument || term.left >= i || term.right >= i ||
        !std::isfinite(term.number))
      std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  check({reinterpret_cast<const char*>(data), size});
  // The same as a code object, so that a changed byte is a changed instruction.
  std::string characters;
  for (size_t i = 0; i < size; ++i) {
    if (data[i] >= 0x80) characters += static_cast<char>(0xc0 | data[i] >> 6);
    characters += static_cast<char>(data[i] & (data[i] >= 0x80 ? 0xbf : 0x7f));
  }
  check(characters);
  return 0;
}
