#include "formats/common_layers.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"

namespace cnnscope {
namespace {

constexpr float kUnseen = -std::numeric_limits<float>::infinity();

/// The positions that one output of an adaptive pooling reads.
Interval adaptive_window(int64_t position, int64_t from, int64_t to) {
  return {position * from / to, ceil_div((position + 1) * from, to) - 1};
}

void check_adaptive(int64_t from, int64_t to) {
  check_mapped_extent(to);
  check_tap_count(to, static_cast<double>(from) / static_cast<double>(to) + 2);
}

}  // namespace

Expr channels_last(const Expr& x) {
  if (x.rank() < 3)
    fail("needs batch, channel and spatial axes, not shape {}", to_string(x.shape()));
  return build::move_axis(x, 1, -1);
}

Expr channels_first(const Expr& x) { return build::move_axis(x, -1, 1); }

Expr spatial_first(const Expr& kernel) {
  if (kernel.rank() < 3) fail("the kernel's shape {} has too few axes", to_string(kernel.shape()));
  Axes order = axes_from(2, kernel.rank());
  order.insert(order.end(), {1, 0});
  return build::transpose(kernel, order);
}

Expr per_channel(const Expr& vector, const Expr& x) {
  check_length("a weight for each channel", element_count(vector.shape()), x.extent(1));
  return build::along_axis(vector, 1, x.rank());
}

Window padded_for_overhang(const Window& window, const Expr& x) {
  return fitted_between(window, x.shape(), windowed_shape(window, x.shape()));
}

Expr window_sums(const Expr& x, const Window& window) {
  // With any overhang counted as padding, every mean is over the same number of taps.
  float taps = 1;
  for (const WindowAxis& axis : window) taps *= static_cast<float>(axis.size);
  return build::average_pool(x, padded_for_overhang(window, x), true) * taps;
}

AxisMap adaptive_average_map(int axis, int64_t from, int64_t to) {
  check_adaptive(from, to);
  AxisMap map{axis, from};
  for (int64_t position = 0; position < to; ++position) {
    const Interval read = adaptive_window(position, from, to);
    for (int64_t i = read.first; i <= read.last; ++i)
      map.table.add(i, 1 / static_cast<float>(read.size()));
    map.table.finish_output();
  }
  return map;
}

WindowAxis adaptive_max_window(Expr& x, int axis, int64_t to) {
  const int64_t from = x.extent(axis);
  check_adaptive(from, to);
  if (from % to == 0) return {from / to, from / to};
  const int64_t size = ceil_div(from, to) + 1;
  x = build::take(x,
                  tabulated(*x.graph, {to * size},
                            [=](int64_t i) {
                              const Interval window = adaptive_window(i / size, from, to);
                              return std::min(window.first + i % size, window.last);
                            }),
                  axis);
  return {size, size};
}

Expr affine_grid(const Expr& matrices, Shape shape, bool align_corners) {
  if (shape.size() != 4 && shape.size() != 5)
    fail("cannot make a grid for shape {}", to_string(shape));
  const Shape size(shape.begin() + 2, shape.end());
  const int64_t axes = rank_of(size);
  // Each position's coordinates, the last axis's first, and then a 1.
  const Expr points = tabulated(*matrices.graph, {1, element_count(size), axes + 1},
                                [=, strides = strides_of(size)](int64_t i) {
                                  const int64_t axis = axes - 1 - i % (axes + 1);
                                  if (axis < 0 || size[axis] == 1) return axis < 0 ? 1.F : 0.F;
                                  const int64_t position =
                                      i / (axes + 1) / strides[axis] % size[axis];
                                  return static_cast<float>(2 * position + 1 - size[axis]) /
                                         static_cast<float>(size[axis] - (align_corners ? 1 : 0));
                                });
  shape.erase(shape.begin() + 1);
  shape.push_back(axes);
  return build::reshape(build::matmul(points, build::move_axis(matrices, -1, -2)), shape);
}

Expr gated_linear_unit(const Expr& x, int64_t axis) {
  if (x.extent(axis) % 2 != 0) fail("glu needs an even extent, not {}", x.extent(axis));
  const int64_t half = x.extent(axis) / 2;
  return build::slice(x, axis, 0, half) *
         build::unary(build::slice(x, axis, half, half), {UnaryOp::sigmoid});
}

Expr standardized_groups(const Expr& x, int64_t groups, float epsilon) {
  if (groups < 1 || x.extent(1) % groups != 0) {
    fail("{} channels do not divide into {} groups", x.extent(1), groups);
  }
  return build::standardize(build::reshape(x, {x.extent(0), groups, -1}), {2}, epsilon);
}

Expr rms_normalized(const Expr& x, const Axes& axes, float epsilon) {
  return x / raised(reduced(ReduceOp::mean, x * x, axes, true) + epsilon, 0.5F);
}

Expr log_sum_exp(const Expr& x, const Axes& axes, bool keep_axes) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  const Expr peak = build::unary(reduced(ReduceOp::maximum, x, axes, true),
                                 {UnaryOp::clamp, -kLargest, kLargest});
  const Expr sum = reduced(ReduceOp::sum, build::unary(x - peak, {UnaryOp::exp}), axes, keep_axes);
  return build::unary(sum, {UnaryOp::log}) + build::reshape(peak, sum.shape());
}

Expr triangle(const Expr& x, const Expr& diagonal, bool upper) {
  const Expr across = positions_along(x, -1);
  const Expr offset = across - positions_along(x, -2);
  return zero_unless(x, upper ? build::binary(BinaryOp::less_equal, diagonal, offset)
                              : build::binary(BinaryOp::less_equal, offset, diagonal));
}

Expr for_each_query_head(const Expr& x, int64_t heads) {
  const int64_t own = x.extent(-3);
  if (own == heads) return x;
  if (own < 1 || heads % own != 0) fail("{} query heads cannot share {} heads", heads, own);
  return build::resample(x, {repeat_map(x.rank() - 3, own, heads / own)});
}

Expr attention_mask(const Expr& allowed) {
  return build::binary(BinaryOp::keep_unless, build::scalar(*allowed.graph, kUnseen), allowed);
}

Expr attention_weights(const Expr& scores, const std::optional<Expr>& bias) {
  Expr weights = build::softmax(scores, -1);
  if (!bias) return weights;
  const Expr peak =
      bias->rank() == 0 ? *bias : reduced(ReduceOp::maximum, *bias, {bias->rank() - 1}, true);
  const Expr blind = build::binary(BinaryOp::equal, peak, build::scalar(*scores.graph, kUnseen));
  if (blind.is_constant() && element_count(bias->shape()) <= limits::kSpatialExtent) {
    const Tensor known = blind.values();
    if (std::ranges::count(known.values(), 1.F) == 0) return weights;
  }
  return build::binary(BinaryOp::keep_unless, weights, blind);
}

}  // namespace cnnscope
