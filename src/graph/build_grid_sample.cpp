// Sampling at computed coordinates: a gather for each neighbour, times a weight that the
// coordinates decide. Gradients reach the grid through those weights.
#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "graph/build.h"

namespace cnnscope::build {
namespace {

/// One neighbour of every sampled point.
struct GridTap {
  Expr index;
  Expr weight;
};

/// Keys's kernel with a = -0.75, at a distance of at most 1, or else of 1 to 2.
Expr cubic_weight(const Expr& d, bool near) {
  constexpr float a = -0.75F;
  return near ? (d * (a + 2) - (a + 3)) * d * d + 1 : (((d - 5) * d + 8) * d - 4) * a;
}

GridTap brought_inside(GridTap tap, float extent, const GridSampling& sampling) {
  Expr i = tap.index;
  if (sampling.outside == GridSampling::Outside::reflection) {
    const float period = std::max(2 * (sampling.align_corners ? extent - 1 : extent), 1.F);
    i = i - unary(i / period, {UnaryOp::floor}) * period;
    i = binary(BinaryOp::minimum, i, (sampling.align_corners ? period : period - 1) - i);
  }
  // A coordinate that is not a number must still read somewhere.
  tap.index = unary(zero_unless(i, binary(BinaryOp::equal, i, i)), {UnaryOp::clamp, 0, extent - 1});
  if (sampling.outside == GridSampling::Outside::zeros) {
    tap.weight = zero_unless(tap.weight, binary(BinaryOp::equal, i, tap.index));
  }
  return tap;
}

std::vector<GridTap> taps_along(const Expr& coordinate, float extent,
                                const GridSampling& sampling) {
  const Expr place = sampling.align_corners ? (coordinate + 1) / 2 * (extent - 1)
                                            : ((coordinate + 1) * extent - 1) / 2;
  const Expr low = unary(place, {UnaryOp::floor});
  const Expr t = place - low;
  std::vector<GridTap> taps;
  if (sampling.filter == Filter::nearest) {
    taps = {{unary(place, {UnaryOp::round}), scalar(*place.graph, 1)}};
  } else if (sampling.filter == Filter::linear) {
    taps = {{low, 1 - t}, {low + 1, t}};
  } else if (sampling.filter == Filter::cubic) {
    taps = {{low - 1, cubic_weight(t + 1, false)},
            {low, cubic_weight(t, true)},
            {low + 1, cubic_weight(1 - t, true)},
            {low + 2, cubic_weight(2 - t, false)}};
  } else {
    fail("a grid is sampled by the nearest, linear or cubic filter");
  }
  for (GridTap& tap : taps) tap = brought_inside(tap, extent, sampling);
  return taps;
}

}  // namespace

Expr grid_sample(const Expr& x, const Expr& grid, const GridSampling& sampling) {
  const int spatial = x.rank() - 2;
  if (spatial < 1 || spatial > 3 || grid.rank() != x.rank() || grid.extent(-1) != spatial ||
      grid.extent(0) != x.extent(0)) {
    fail("a grid of shape {} cannot sample {}", to_string(grid.shape()), to_string(x.shape()));
  }
  std::vector<GridTap> neighbours;
  for (int axis = 1; axis <= spatial; ++axis) {
    const auto extent = static_cast<float>(x.extent(axis));
    const std::vector<GridTap> taps =
        taps_along(slice(grid, -1, spatial - axis, 1), extent, sampling);
    std::vector<GridTap> joined;
    for (const GridTap& outer : neighbours) {
      for (const GridTap& tap : taps) {
        joined.push_back({outer.index * extent + tap.index, outer.weight * tap.weight});
      }
    }
    neighbours = axis == 1 ? taps : joined;
  }
  const Expr rows =
      reshape(x, {x.extent(0), element_count(x.shape(), 1, spatial + 1), x.extent(-1)});
  Shape points = grid.shape();
  points.pop_back();
  Expr sum;
  for (const GridTap& tap : neighbours) {
    const Expr term = take(rows, reshape(tap.index, points), 1, 1) * tap.weight;
    sum = sum.graph ? sum + term : term;
  }
  sum.view.channel_axis = spatial + 1;
  return sum;
}

}  // namespace cnnscope::build
