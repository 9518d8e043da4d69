#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>

#include "cnnscope/error.h"
#include "formats/pt2/lowering.h"
#include "formats/pt2/names.h"
#include "formats/pt2/pt2.h"

namespace {

using namespace cnnscope;

std::vector<Shape> shapes_for(const std::vector<InputSpec>& inputs) {
  std::vector<Shape> shapes;
  for (const InputSpec& input : inputs)
    std::ranges::replace(shapes.emplace_back(input.shape), -1, 8);
  return shapes;
}

}  // namespace

// Takes an archive, or a program's JSON alone, as few changes to an archive leave it readable.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto file =
      std::make_shared<const MappedFile>(std::as_bytes(std::span(data, size)), nullptr);
  try {
    pt2::refuse_checkpoint("fuzzed.pt", *file);
    if (pt2::recognizes(*file)) {
      const auto source = pt2::open("fuzzed.pt2", file);
      source->lower(shapes_for(source->info().inputs), {});
      return 0;
    }
    const Json json = Json::parse(file->text(), nullptr);
    pt2::Program program = pt2::read_program(json);
    pt2::name_layers(program, json["marks"]);
    std::vector<InputSpec> inputs;
    for (const int input : program.inputs) inputs.push_back({"x", program.variables[input].shape});
    pt2::lower_program(program, inputs, shapes_for(inputs), {});
  } catch (const Error&) {
    // A refusal is the right answer to a damaged file.
  }
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

// Most changes of bytes leave no JSON, so every other change puts one number in another's place.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  constexpr const char* kNumbers[] = {"0", "1",   "-1",         "2",     "-3",
                                      "5", "1e6", "2147483647", "-1e19", "0,0"};
  std::string text(reinterpret_cast<const char*>(data), size);
  std::minstd_rand random(seed);
  const size_t first = text.find_first_of("-0123456789", random() % (size + 1));
  if (seed % 2 == 0 || first == text.npos) return LLVMFuzzerMutate(data, size, most);
  text.replace(first, text.find_first_not_of("-.0123456789e", first) - first,
               kNumbers[random() % std::size(kNumbers)]);
  return text.copy(reinterpret_cast<char*>(data), most);
}
