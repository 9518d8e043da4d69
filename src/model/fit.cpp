// The geometry of a Fit, as timm, transformers and Ultralytics work it out.
#include <algorithm>
#include <cmath>

#include "cnnscope/preprocessing.h"
#include "core/error.h"

namespace cnnscope {

Placement Fit::place(int64_t height, int64_t width) const {
  const Shape own = {height, width};
  Placement placement{size, scaled};
  if (name != "stretch") {
    const bool is_taller = height * scaled[1] > width * scaled[0];
    // This axis fills its side of `scaled`, and the other follows.
    const int lead = is_taller == (name == "crop") ? 1 : 0;
    const double other = static_cast<double>(scaled[lead] * own[1 - lead]) / own[lead];
    const bool truncates = name == "crop" && scaled[0] == scaled[1];
    placement.scaled[1 - lead] =
        std::max<int64_t>(std::llrint(truncates ? std::floor(other) : other), 1);
  }
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t margin = placement.scaled[axis] - size[axis];
    if (fills_at_end) continue;
    placement.first[axis] = rounds_to_even && margin > 0 ? std::llrint(margin / 2.0) : margin / 2;
  }
  return placement;
}

std::string Fit::describe() const {
  const auto extents = [](const Shape& shape) { return fmt::format("{}x{}", shape[0], shape[1]); };
  const char* verb = name == "stretch" ? "stretched to"
                     : name == "crop"  ? "scaled to cover"
                     : fills_at_end    ? "letterboxed at the top left of"
                                       : "letterboxed in";
  const std::string scaling = fmt::format("{} {} ({})", verb, extents(scaled), resize);
  if (name != "crop" && scaled == size) return scaling;
  return fmt::format("{}, and cropped to the central {}", scaling, extents(size));
}

}  // namespace cnnscope
