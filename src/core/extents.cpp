#include "core/extents.h"

#include <charconv>

#include "core/error.h"

namespace cnnscope {

Shape parse_extents(std::string_view text) {
  Shape extents;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    const auto [stop, error] = std::from_chars(next, end, extents.emplace_back());
    if (error != std::errc() || extents.back() < 1 ||
        (stop != end && *stop != 'x' && *stop != 'X')) {
      fail<UsageError>("'{}' is not a size. Write it like 224x224", text);
    }
    if (stop == end) return extents;
    next = stop;
  }
}

}  // namespace cnnscope
