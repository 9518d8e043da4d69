#include "formats/keras/expressions.h"

#include <algorithm>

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
  Axes sorted = distinct_axes(axes, rank);
  std::ranges::sort(sorted);
  return sorted;
}

Expr spread_along(const Expr& values, const Expr& x, const Axes& axes) {
  if (axes.size() == 1 && values.rank() == 1) return build::along_axis(values, axes[0], x.rank());
  Shape spread(x.rank(), 1);
  for (const int axis : axes) spread[axis] = x.extent(axis);
  return build::reshape(values, spread);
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
