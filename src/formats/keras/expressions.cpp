#include "formats/keras/expressions.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "core/shape.h"

namespace cnnscope::keras {

void check_spatial_rank(const Expr& x, int spatial) {
  if (x.rank() != spatial + 2) {
    fail("needs an input of {} axes, with batch and channels, not {}", spatial + 2,
         to_string(x.shape()));
  }
}

Expr with_channels_last(const Expr& x, int spatial, bool channels_first,
                        const std::function<Expr(const Expr&)>& work) {
  check_spatial_rank(x, spatial);
  Expr y = channels_first ? build::move_axis(work(build::move_axis(x, 1, -1)), -1, 1) : work(x);
  y.view.channel_axis = channels_first ? 1 : y.rank() - 1;
  return y;
}

Axes sorted_axes(const Shape& axes, int rank) {
  Axes sorted;
  for (const int64_t axis : axes) sorted.push_back(normalized_axis(axis, rank));
  std::sort(sorted.begin(), sorted.end());
  if (std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end()) {
    fail("names an axis twice in {}", to_string(Shape(sorted.begin(), sorted.end())));
  }
  return sorted;
}

Axes other_axes(const Axes& axes, int rank) {
  Axes others = identity_order(rank);
  for (const int axis : axes) std::erase(others, axis);
  return others;
}

Expr spread_along(const Expr& values, const Expr& x, const Axes& axes) {
  if (axes.size() == 1 && values.rank() == 1) return build::along_axis(values, axes[0], x.rank());
  Shape spread(x.rank(), 1);
  for (const int axis : axes) spread[axis] = x.extent(axis);
  return build::reshape(values, spread);
}

Expr expand_dims(const Expr& x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalized_axis(axis, x.rank() + 1), 1);
  return build::reshape(x, shape);
}

Expr without_axes(const Expr& x, const Axes& axes) {
  for (const int axis : axes) {
    if (x.extent(axis) != 1) fail("cannot drop axis {} of {}", axis, to_string(x.shape()));
  }
  return build::reshape(x, permuted(x.shape(), other_axes(axes, x.rank())));
}

Expr stack(std::vector<Expr> parts, int64_t axis) {
  for (Expr& part : parts) part = expand_dims(part, axis);
  return build::concatenate(parts, axis);
}

Expr l2_normalize(const Expr& x, const Axes& axes, float floor) {
  const Expr squares = build::reduce(ReduceOp::sum, x * x, axes, true);
  const UnaryFunction at_least{UnaryOp::clamp, floor, std::numeric_limits<float>::infinity()};
  return x / build::unary(build::unary(squares, at_least), {UnaryOp::sqrt});
}

Expr fold_time(const Expr& x) {
  if (x.rank() < 3) fail("needs an input with batch and time axes, not {}", to_string(x.shape()));
  Shape shape = x.shape();
  shape[1] *= shape[0];
  shape.erase(shape.begin());
  return build::reshape(x, shape);
}

Expr unfold_time(const Expr& x, int64_t batch, int64_t steps) {
  Shape shape = x.shape();
  if (shape.empty() || shape[0] != batch * steps) return x;  // such as a computed shape
  shape[0] = steps;
  shape.insert(shape.begin(), batch);
  Expr y = build::reshape(x, shape);
  if (x.view.channel_axis > 0) y.view.channel_axis = x.view.channel_axis + 1;
  return y;
}

}  // namespace cnnscope::keras
