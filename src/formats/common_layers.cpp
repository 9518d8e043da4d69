#include "formats/common_layers.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"

namespace cnnscope {
namespace {

constexpr float kUnseen = -std::numeric_limits<float>::infinity();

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
