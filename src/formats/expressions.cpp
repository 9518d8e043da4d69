#include "formats/expressions.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"
#include "ops/reduction.h"

namespace cnnscope {

Axes distinct_axes(const Shape& axes, int rank) {
  Axes result;
  for (const int64_t axis : axes) {
    const int normalized = normalized_axis(axis, rank);
    if (std::ranges::count(result, normalized) > 0) fail("axis {} is named twice", axis);
    result.push_back(normalized);
  }
  return result;
}

Axes axes_from(int first, int rank) {
  Axes axes;
  for (int axis = first; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

void check_length(std::string_view name, size_t length, size_t needed) {
  if (length != needed) fail("{} has {} values where {} are needed", name, length, needed);
}

Axes other_axes(const Axes& axes, int rank) {
  Axes others = identity_order(rank);
  for (const int axis : axes) std::erase(others, axis);
  return others;
}

int likely_channel_axis(const Shape& shape, bool from_tensorflow) {
  const int last = rank_of(shape) - 1;
  if (last <= 1) return last;
  const auto is_colour = [&](int axis) { return shape[axis] >= 1 && shape[axis] <= 4; };
  if (is_colour(1) != is_colour(last)) return is_colour(1) ? 1 : last;
  return from_tensorflow ? last : 1;
}

Expr tabulated(Graph& graph, const Shape& shape, std::function<float(int64_t)> at) {
  return build::constant(graph, Constant::lazy(shape, [shape, at = std::move(at)] {
                           Tensor table(shape);
                           for (int64_t i = 0; i < table.size(); ++i) table.data()[i] = at(i);
                           return table;
                         }));
}

Expr filled(Graph& graph, const Shape& shape, float value) {
  return tabulated(graph, shape, [value](int64_t) { return value; });
}

Expr stepped_range(Graph& graph, double start, double stop, double step, bool whole) {
  const double steps = (stop - start) / step;
  const double count = std::max(std::ceil(whole ? steps : static_cast<float>(steps)), 0.0);
  if (!(count <= limits::kSpatialExtent))
    fail("a range of {:g} values is past the limit of {}", count, limits::kSpatialExtent);
  return tabulated(graph, {static_cast<int64_t>(count)}, [=](int64_t i) {
    return static_cast<float>(start + static_cast<double>(i) * step);
  });
}

Expr positions_along(const Expr& x, int axis) {
  return build::along_axis(counting(*x.graph, x.extent(axis)), axis, x.rank());
}

Expr scaled(const Expr& x, float factor) { return factor == 1 ? x : x * factor; }

Expr clamped(const Expr& x, float low, float high) {
  return build::unary(x, {UnaryOp::clamp, std::min(low, high), high});
}

Expr is_zero(const Expr& x) {
  return build::binary(BinaryOp::equal, x, build::scalar(*x.graph, 0));
}

Expr norm_over(const Expr& x, float p, const Axes& axes, bool keep_axes) {
  if (p == 0) return reduced(ReduceOp::sum, 1 - is_zero(x), axes, keep_axes);
  const Expr sizes = p == 2 ? x : build::unary(x, {UnaryOp::abs});
  if (std::isinf(p))
    return reduced(p > 0 ? ReduceOp::maximum : ReduceOp::minimum, sizes, axes, keep_axes);
  return raised(reduced(ReduceOp::sum, raised(sizes, p), axes, keep_axes), 1 / p);
}

Expr raised(const Expr& x, float exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  if (exponent == 0.5F) return build::unary(x, {UnaryOp::sqrt});
  return build::binary(BinaryOp::power, x, build::scalar(*x.graph, exponent));
}

Expr reduced(ReduceOp op, const Expr& x, const Axes& axes, bool keep_axes) {
  if (axes.empty()) return x;
  if (element_count(x.shape()) > 0) return build::reduce(op, x, axes, keep_axes);
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_reduced = std::ranges::count(axes, axis) > 0;
    if (!is_reduced || keep_axes) shape.push_back(is_reduced ? 1 : x.extent(axis));
  }
  return filled(*x.graph, shape, prim::result_of_nothing(op));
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

Expr item_at(const Expr& x, int axis, int64_t index) {
  const int64_t extent = x.extent(axis);
  if (index < -extent || index >= extent) fail("has no item {} in an axis of {}", index, extent);
  return without_axes(build::slice(x, axis, index < 0 ? index + extent : index, 1), {axis});
}

Expr running_sum(Expr x, int64_t axis, bool exclusive, bool reverse) {
  const int64_t extent = x.extent(axis);
  const auto shifted = [&](int64_t distance) {
    build::Padding padding(x.rank());
    padding[normalized_axis(axis, x.rank())] =
        reverse ? std::pair{-distance, distance} : std::pair{distance, -distance};
    return distance < extent ? build::pad(x, padding) : filled(*x.graph, x.shape(), 0);
  };
  if (exclusive) x = shifted(1);
  // Each step doubles the run of values that a position has summed.
  for (int64_t distance = 1; distance < extent; distance *= 2) x = x + shifted(distance);
  return x;
}

Expr local_response_norm(const Expr& x, int axis, int64_t size, float alpha, float beta,
                         float bias) {
  WindowAxis window{.size = size};
  window.pad_same(x.extent(axis));
  const Expr mean_square =
      build::resample(x * x, {average_map(axis, x.extent(axis), window, true)});
  return x / raised(mean_square * alpha + bias, beta);
}

Expr squeezed(const Expr& x, const Shape& axes) {
  if (!axes.empty()) return without_axes(x, distinct_axes(axes, x.rank()));
  Shape shape = x.shape();
  std::erase(shape, 1);
  return build::reshape(x, shape);
}

Expr tiled(Expr x, const Shape& repeats) {
  element_count(repeats);
  check_length("repeats", repeats.size(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = x.shape();
    Shape copies = shape;
    copies.insert(copies.begin() + axis, repeats[axis]);
    x = build::broadcast_to(expand_dims(x, axis), copies);
    shape[axis] *= repeats[axis];
    x = build::reshape(x, shape);
  }
  return x;
}

Expr flipped(Expr x, const Shape& axes) {
  for (const int axis : distinct_axes(axes, x.rank())) {
    x = build::slice(x, axis, x.extent(axis) - 1, x.extent(axis), -1);
  }
  return x;
}

Expr rolled(const Expr& x, int64_t axis, int64_t shift) {
  const int64_t cut = -(shift % std::max<int64_t>(x.extent(axis), 1));
  if (cut == 0) return x;
  const Expr parts[] = {build::slice_range(x, axis, cut, x.extent(axis)),
                        build::slice_range(x, axis, 0, cut)};
  return build::concatenate(parts, axis);
}

std::vector<Expr> split_by_sizes(const Expr& x, int64_t axis, const Shape& sizes) {
  const int64_t extent = x.extent(axis);
  int64_t rest = extent;
  for (const int64_t size : sizes) rest -= std::clamp<int64_t>(size, 0, extent + 1);
  if (rest < 0 || std::ranges::count(sizes, -1) > 1 ||
      (rest > 0 && std::ranges::count(sizes, -1) == 0)) {
    fail("has sizes that do not add up to {}", extent);
  }
  std::vector<Expr> parts;
  for (int64_t start = 0; const int64_t size : sizes) {
    parts.push_back(build::slice(x, axis, start, size == -1 ? rest : size));
    start += parts.back().extent(axis);
  }
  return parts;
}

Expr block_at(Expr x, const Shape& begin, const Shape& size) {
  check_length("begin", begin.size(), x.rank());
  check_length("size", size.size(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = build::slice(x, axis, begin[axis],
                     size[axis] < 0 ? x.extent(axis) - begin[axis] : size[axis]);
  }
  return x;
}

Expr subscripted(Expr x, std::span<const Subscript> subscripts) {
  using enum Subscript::Kind;
  const auto takes_axis = [](const Subscript& item) { return item.kind != new_axis; };
  constexpr int64_t kFar = limits::kTensorElements + 1;
  int axis = 0;
  for (size_t i = 0; i < subscripts.size(); ++i) {
    const auto& [kind, start, stop, step] = subscripts[i];
    if (kind == new_axis) {
      x = expand_dims(x, axis++);
    } else if (kind == ellipsis) {
      axis = std::max<int>(axis,
                           x.rank() - std::ranges::count_if(subscripts.subspan(i + 1), takes_axis));
    } else if (kind == position) {
      x = item_at(x, axis, start.value_or(0));
    } else {
      x = build::slice_range(x, axis++, start.value_or(step > 0 ? 0 : kFar),
                             stop.value_or(step > 0 ? kFar : -kFar), step);
    }
  }
  return x;
}

Expr strided_slice(const Expr& x, const Shape& begin, const Shape& end, const Shape& strides,
                   const SliceMasks& masks) {
  check_length("end", end.size(), begin.size());
  check_length("strides", strides.size(), begin.size());
  if (std::ssize(begin) > int64_t{2} * limits::kRank) fail("has bounds for {} axes", begin.size());
  std::vector<Subscript> subscripts(begin.size());
  for (size_t i = 0; i < begin.size(); ++i) {
    using enum Subscript::Kind;
    const auto masked = [&](int64_t mask) { return (mask >> i & 1) != 0; };
    Subscript& item = subscripts[i];
    item.step = strides[i];
    if (!masked(masks.begin)) item.start = begin[i];
    if (!masked(masks.end)) item.stop = end[i];
    if (masked(masks.shrink_axis)) item = {position, begin[i]};
    if (masked(masks.new_axis)) item = {new_axis};
    if (masked(masks.ellipsis)) item = {ellipsis};
  }
  return subscripted(x, subscripts);
}

ResizeMethod tensorflow1_resizing(Filter filter, bool align_corners, bool half_pixel_centers) {
  ResizeMethod method =
      ResizeMethod::tensorflow(filter == Filter::nearest ? "nearest" : "bilinear");
  if (half_pixel_centers) return method;
  method.coordinates = align_corners ? Coordinates::align_corners : Coordinates::asymmetric;
  method.rounding = align_corners ? Rounding::round_prefer_ceil : Rounding::floor;
  return method;
}

}  // namespace cnnscope
