#include "graph/sampling.h"

#include <algorithm>

#include "core/error.h"

namespace cnnscope::build {

Expr depthwise_convolution(const Expr& x, const Expr& kernel, Window window) {
  Shape grouped = kernel.shape();
  if (grouped.size() != window.size() + 2 || grouped.end()[-2] != x.extent(-1)) {
    fail("an input of shape {} needs a kernel of (spatial..., {}, multiplier), not {}",
         to_string(x.shape()), x.extent(-1), to_string(grouped));
  }
  grouped.back() *= x.extent(-1);
  grouped.end()[-2] = 1;
  return convolution(x, reshape(kernel, grouped), std::move(window), x.extent(-1));
}

int64_t usual_transposed_extent(const WindowAxis& axis, int64_t input, bool same,
                                std::optional<int64_t> output_padding) {
  const int64_t last_start = (input - 1) * axis.stride;
  if (output_padding) return last_start + (same ? axis.span() % 2 : axis.span()) + *output_padding;
  return last_start + (same ? axis.stride : std::max(axis.span(), axis.stride));
}

void pad_transposed(WindowAxis& axis, int64_t input, int64_t output, bool centred) {
  const int64_t cut = (input - 1) * axis.stride + axis.span() - output;
  axis.pad_begin = centred ? std::max<int64_t>(cut, 0) / 2 : 0;
  axis.pad_end = cut - axis.pad_begin;
}

AxisMap upsample_map(int axis, int64_t extent, int64_t factor, const ResizeMethod& method) {
  if (method.filter == Filter::nearest) return repeat_map(axis, extent, factor);
  check_mapped_extent(factor);
  return resize_map({axis, extent * factor}, extent, method);
}

Expr upsample(const Expr& x, const Shape& factors, const ResizeMethod& method) {
  std::vector<AxisMap> maps;
  for (int axis = 1; axis <= std::ssize(factors); ++axis) {
    maps.push_back(upsample_map(axis, x.extent(axis), factors[axis - 1], method));
  }
  return resample(x, std::move(maps));
}

Expr bed_of_nails(const Expr& x, const Shape& factors) {
  std::vector<AxisMap> maps;
  for (int axis = 1; axis <= std::ssize(factors); ++axis) {
    const int64_t factor = factors[axis - 1];
    check_mapped_extent(factor);
    // The adjoint of keeping each window's first value.
    maps.push_back(average_map(axis, x.extent(axis) * factor, {1, factor}, false).transposed());
  }
  return resample(x, std::move(maps));
}

}  // namespace cnnscope::build
