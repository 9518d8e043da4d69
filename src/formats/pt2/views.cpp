// Operators whose results share their input's memory. Each says how a write goes back through it.
#include <algorithm>

#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/pt2/operators.h"

namespace cnnscope::pt2 {
namespace {

/// For a result that has all of the viewed tensor's values, in their order.
Value in_same_order(const Expr& y) {
  Value view = y;
  view.written = [](const Expr& viewed, const Expr& values) {
    return build::reshape(values, viewed.shape());
  };
  return view;
}

Value with_axes(const Expr& x, const Axes& order) {
  Value view = build::transpose(x, order);
  view.written = [order](const Expr&, const Expr& values) {
    return build::transpose(values, inverse_order(order));
  };
  return view;
}

Shape asked_shape(Call& call) {
  return call.has("other") ? call.value("other").expr.shape()
                           : call.integers(call.which("size shape"));
}

Results reshape(Call& call) {
  if (call.has("dtype"))
    fail<Unsupported>("reads a tensor's bits as another type, which is not supported");
  return in_same_order(build::reshape(call.self(), asked_shape(call)));
}

Results flatten(Call& call) {
  const Expr x = call.self();
  Shape shape = x.rank() == 0 ? Shape{1} : x.shape();
  const int first = normalized_axis(call.integer("start_dim", 0), rank_of(shape));
  const int end = std::max(normalized_axis(call.integer("end_dim", -1), rank_of(shape)), first) + 1;
  shape[first] = element_count(shape, first, end);
  shape.erase(shape.begin() + first + 1, shape.begin() + end);
  return in_same_order(build::reshape(x, shape));
}

Expr split_axis(const Expr& x, int axis, const Shape& sizes) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), sizes.begin(), sizes.end());
  return build::reshape(x, shape);
}

Results unflatten(Call& call) {
  const Expr x = call.self();
  return in_same_order(split_axis(x, call.axis(x.rank()), call.integers("sizes")));
}

Results squeeze(Call& call) {
  const Expr x = call.self();
  Axes axes = call.has("dim") && x.rank() > 0 ? distinct_axes(call.integers("dim"), x.rank())
                                              : identity_order(x.rank());
  std::erase_if(axes, [&](int axis) { return x.extent(axis) != 1; });
  return in_same_order(without_axes(x, axes));
}

Results unsqueeze(Call& call) {
  return in_same_order(expand_dims(call.self(), call.integer("dim")));
}

Results expand(Call& call) {
  const Expr x = call.self();
  Shape shape = asked_shape(call);
  for (int axis = 0; axis < rank_of(shape); ++axis) {
    if (shape[axis] == -1) shape[axis] = x.extent(axis - rank_of(shape));
  }
  const Expr y = build::broadcast_to(x, shape);
  return element_count(shape) == element_count(x.shape()) ? in_same_order(y) : Value(y);
}

Results permute(Call& call) {
  const Expr x = call.self();
  return with_axes(x, distinct_axes(call.integers("dims"), x.rank()));
}

Results transpose(Call& call) {
  const Expr x = call.self();
  Axes order = identity_order(x.rank());
  const int first =
      normalized_axis(call.integer(call.which("dim0 axis0"), -2), std::max(x.rank(), 2));
  const int second =
      normalized_axis(call.integer(call.which("dim1 axis1"), -1), std::max(x.rank(), 2));
  if (x.rank() > 1) std::swap(order[first], order[second]);
  return with_axes(x, order);
}

Results reverse_axes(Call& call) {
  Axes order = identity_order(call.self().rank());
  std::ranges::reverse(order);
  return with_axes(call.self(), order);
}

Results movedim(Call& call) {
  const Expr x = call.self();
  const Axes from = distinct_axes(call.integers("source"), x.rank());
  const Axes to = distinct_axes(call.integers("destination"), x.rank());
  check_length("destination", to.size(), from.size());
  Axes order(x.rank(), -1);
  for (size_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  for (const int axis : other_axes(from, x.rank())) *std::ranges::find(order, -1) = axis;
  return with_axes(x, order);
}

Value position_of(const Expr& x, int axis, int64_t index) {
  const Value part = part_of(x, axis, index < 0 ? index + x.extent(axis) : index, 1);
  Value view = without_axes(part.expr, {axis});
  view.written = [axis, put = part.written](const Expr& viewed, const Expr& values) {
    return put(viewed, expand_dims(values, axis));
  };
  return view;
}

Results slice(Call& call) { return sliced(call); }

Results select(Call& call) { return selected(call); }

Results narrow(Call& call) {
  const Expr x = call.self();
  const int axis = call.axis(x.rank());
  const int64_t start = call.integer("start");
  return part_of(x, axis, start < 0 ? start + x.extent(axis) : start, call.integer("length"));
}

/// The file lists the parts, so their number is known.
Results split(Call& call) {
  const Expr x = call.self();
  const int axis = call.axis(x.rank(), 0);
  const int64_t extent = x.extent(axis);
  const int64_t parts = std::max<int64_t>(std::ssize(call.node.outputs), 1);
  Shape sizes = call.integers(call.which("split_size split_sizes"));
  if (call.has("chunks")) sizes = {ceil_div(extent, std::max<int64_t>(call.integer("chunks"), 1))};
  for (int64_t i = 0; call.has("sections") && i < parts; ++i)
    sizes.push_back((extent + parts - 1 - i) / parts);
  if (sizes.size() == 1) sizes.assign(parts, int64_t{sizes[0]});
  Results results;
  int64_t start = 0;
  const Shape cuts = call.integers("indices");
  for (int64_t i = 0; i < parts; ++i) {
    int64_t end = i < std::ssize(sizes) ? start + sizes[i] : extent;
    if (i < std::ssize(cuts)) end = cuts[i] < 0 ? cuts[i] + extent : cuts[i];
    end = std::min(end, extent);
    results.push_back(part_of(x, axis, start, end - start));
    start = end;
  }
  if (start != extent) fail("{} parts do not cover an axis of {}", parts, extent);
  return results;
}

Results unbind(Call& call) {
  const Expr x = call.self();
  const int axis = call.axis(x.rank(), 0);
  check_length("the axis", x.extent(axis), call.node.outputs.size());
  Results results;
  for (int64_t i = 0; i < x.extent(axis); ++i) results.push_back(position_of(x, axis, i));
  return results;
}

/// The positions of a grid with these strides, from `first`.
Expr strided_positions(Graph& graph, const Shape& shape, const Shape& strides, int64_t first) {
  return tabulated(graph, shape, [=](int64_t i) { return first + offset_of(i, shape, strides); });
}

Results unfold(Call& call) {
  const Expr x = call.self();
  const int axis = normalized_axis(call.integer("dimension"), x.rank());
  const WindowAxis window{call.integer("size"), call.integer("step")};
  window.check();
  const Shape shape = {window.output_extent(x.extent(axis)), window.size};
  if (window.size != window.stride || x.extent(axis) % window.size != 0) {
    const Expr positions = strided_positions(call.graph, shape, {window.stride, 1}, 0);
    return build::move_axis(build::take(x, positions, axis), axis + 1, -1);
  }
  return build::move_axis(split_axis(x, axis, shape), axis + 1, -1);
}

Results diagonal(Call& call) {
  const Expr x = call.self();
  const Axes axes = distinct_axes({call.integer("dim1", 0), call.integer("dim2", 1)}, x.rank());
  const int64_t offset = call.integer("offset", 0);
  const int64_t rows = x.extent(axes[0]);
  const int64_t columns = x.extent(axes[1]);
  Axes order = other_axes(axes, x.rank());
  Shape shape = permuted(x.shape(), order);
  shape.push_back(rows * columns);
  order.insert(order.end(), axes.begin(), axes.end());
  const int64_t count =
      offset < 0 ? std::min(rows + offset, columns) : std::min(rows, columns - offset);
  return build::slice(build::reshape(build::transpose(x, order), shape), -1,
                      offset < 0 ? -offset * columns : offset, std::max<int64_t>(count, 0),
                      columns + 1);
}

Results as_strided(Call& call) {
  const Variable& stated = call.stated(call.find("self"));
  if (!stated.contiguous)
    fail<Unsupported>("reads memory that is not in row-major order, which is not supported");
  const Expr x = call.self();
  const Shape shape = call.integers("size");
  const Shape strides = call.integers("stride");
  check_length("stride", strides.size(), shape.size());
  const int64_t first = call.integer("storage_offset", stated.offset) - stated.offset;
  if (first < 0 || std::ranges::any_of(strides, [](int64_t stride) { return stride < 0; })) {
    fail<Unsupported>("reads memory before its tensor's, which is not supported");
  }
  // Decompositions use it to restate the strides of pooled maps, which moves no value.
  if (first == 0 && element_count(shape) == element_count(x.shape()) && is_dense(shape, strides)) {
    return in_same_order(build::reshape(x, shape));
  }
  if (element_count(x.shape()) > limits::kSpatialExtent)
    fail<Unsupported>("reads more than {} values by strides", limits::kSpatialExtent);
  return build::take(build::reshape(x, {-1}), strided_positions(call.graph, shape, strides, first),
                     0);
}

constexpr Operator kViewOperators[] = {
    {"as_strided", as_strided, Memory::view},
    {"diagonal", diagonal, Memory::view},
    {"expand expand_as broadcast_to", expand, Memory::view},
    {"flatten ravel", flatten, Memory::reshaped},
    {"movedim moveaxis", movedim, Memory::view},
    {"narrow", narrow, Memory::view},
    {"numpy_T", reverse_axes, Memory::view},
    {"permute", permute, Memory::view},
    {"reshape reshape_as", reshape, Memory::reshaped},
    {"select", select, Memory::view},
    {"slice", slice, Memory::view},
    {"split split_with_sizes chunk tensor_split unsafe_chunk unsafe_split unsafe_split_with_sizes",
     split, Memory::view},
    {"squeeze", squeeze, Memory::view},
    {"transpose swapaxes swapdims t mT matrix_H mH", transpose, Memory::view},
    {"unbind", unbind, Memory::view},
    {"unflatten", unflatten, Memory::view},
    {"unfold", unfold, Memory::view},
    {"unsqueeze", unsqueeze, Memory::view},
    {"view view_as _unsafe_view", reshape, Memory::view},
};

}  // namespace

std::span<const Operator> view_operators() { return kViewOperators; }

Value part_of(const Expr& x, int axis, int64_t start, int64_t count, int64_t step) {
  Value view = build::slice(x, axis, start, count, step);
  view.written = [=](const Expr& viewed, const Expr& values) {
    const int64_t extent = viewed.extent(axis);
    if (count == 0 || count == extent) return count == 0 ? viewed : values;
    if (step == 1) {
      std::vector<Expr> parts = {values};
      if (start > 0) parts.insert(parts.begin(), build::slice(viewed, axis, 0, start));
      if (start + count < extent)
        parts.push_back(build::slice_range(viewed, axis, start + count, extent));
      return build::concatenate(parts, axis);
    }
    const Expr sources = tabulated(*viewed.graph, {extent}, [=](int64_t i) {
      const bool is_written = i >= start && (i - start) % step == 0 && (i - start) / step < count;
      return is_written ? extent + (i - start) / step : i;
    });
    return build::take(build::concatenate(std::vector{viewed, values}, axis), sources, axis);
  };
  return view;
}

Value sliced(Call& call) {
  const Expr x = call.self();
  const int axis = call.axis(x.rank(), 0);
  const int64_t extent = x.extent(axis);
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t at = call.integer(name, fallback);
    return std::clamp<int64_t>(at < 0 ? at + extent : at, 0, extent);
  };
  const int64_t start = bound("start", 0);
  const int64_t step = call.integer("step", 1);
  if (step < 1) fail("a slice's step must be positive, not {}", step);
  return part_of(x, axis, start, ceil_div(std::max<int64_t>(bound("end", extent) - start, 0), step),
                 step);
}

Value selected(Call& call) {
  const Expr x = call.self();
  return position_of(x, call.axis(x.rank()), call.integer("index"));
}

}  // namespace cnnscope::pt2
