// Sources, and the builder's functions that move values.
#include <algorithm>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"
#include "graph/layout.h"
#include "ops/movement.h"
#include "ops/resample.h"

namespace cnnscope::build {
namespace {

Shape without_open_extent(Shape shape, const Shape& from) {
  const auto open = std::find(shape.begin(), shape.end(), -1);
  const Shape asked = shape;
  if (open != shape.end()) {
    *open = 1;
    *open = element_count(from) / std::max<int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != element_count(from)) {
    fail("cannot reshape {} to {}", to_string(from), to_string(asked));
  }
  return shape;
}

void check_padding(const Expr& x, const Padding& padding) {
  if (std::ssize(padding) != x.rank()) {
    fail("padding for {} axes does not fit shape {}", padding.size(), to_string(x.shape()));
  }
  for (const auto& [before, after] : padding) {
    if (std::min(before, after) < -limits::kTensorElements ||
        std::max(before, after) > limits::kTensorElements) {
      fail("padding of {} and {} is past the limit", before, after);
    }
  }
}

/// Applies the negative amounts.
Expr cropped(Expr x, const Padding& padding) {
  check_padding(x, padding);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = -std::min<int64_t>(padding[axis].first, 0);
    const int64_t removed = before - std::min<int64_t>(padding[axis].second, 0);
    if (removed > x.extent(axis))
      fail("cannot crop {} from an axis of {}", removed, x.extent(axis));
    x = slice(x, axis, before, x.extent(axis) - removed);
  }
  return x;
}

}  // namespace

int64_t Expr::extent(int64_t axis) const {
  return (*graph)[view.value].shape[stored_axis(*this, axis)];
}

Tensor Expr::values() const {
  if (!is_constant()) fail("a value that must be known in advance depends on the input");
  return transposed((*graph)[view.value].constant->tensor(), view.order);
}

Expr input(Graph& graph, std::string name, Shape shape, int channel_axis) {
  const Axes order = identity_order(rank_of(shape));
  Expr x{&graph, {graph.add_input(std::move(shape)), order, channel_axis}};
  graph.inputs.push_back({std::move(name), x.view});
  return x;
}

Expr constant(Graph& graph, ConstantPtr values) {
  const Axes order = identity_order(rank_of(values->shape()));
  return {&graph, {graph.add_constant(std::move(values)), order}};
}

Expr constant(Graph& graph, Tensor values) {
  return constant(graph, Constant::of(std::move(values)));
}

Expr scalar(Graph& graph, float value) { return constant(graph, Tensor::filled({}, value)); }

Expr transpose(const Expr& x, const Axes& order) {
  Axes axes;
  for (const int axis : order) axes.push_back(normalized_axis(axis, x.rank()));
  const Axes all = identity_order(x.rank());
  if (!std::is_permutation(axes.begin(), axes.end(), all.begin(), all.end())) {
    fail("{} is not an order of {} axes", to_string({order.begin(), order.end()}), x.rank());
  }
  const int channel_axis = x.view.channel_axis < 0 ? -1 : inverse_order(axes)[x.view.channel_axis];
  return {x.graph, {x.view.value, permuted(x.view.order, axes), channel_axis}};
}

Expr move_axis(const Expr& x, int64_t from, int64_t to) {
  return transpose(
      x, move_axis_order(x.rank(), normalized_axis(from, x.rank()), normalized_axis(to, x.rank())));
}

Expr reshape(const Expr& x, Shape shape) {
  const Shape from = x.shape();
  shape = without_open_extent(std::move(shape), from);
  if (shape == from) return x;
  Expr result{x.graph, {-1, identity_order(rank_of(shape))}};
  if (element_count(from) == 0) return node_like<prim::Reshape>(result, {x.view.value}, shape);

  // Axes that are split or merged together must be adjacent in memory, but such groups can stay in
  // the order they have. So a channel shuffle, say, keeps channels last.
  std::vector<prim::AxisGroup> groups = prim::reshape_groups(from, shape);
  const auto place = [&](const prim::AxisGroup& group) {
    const Axes stored = permuted(x.view.order, group.from);
    return *std::min_element(stored.begin(), stored.end());
  };
  std::sort(groups.begin(), groups.end(),
            [&](const auto& a, const auto& b) { return place(a) < place(b); });
  const auto order_of = [&](const Shape& extents, Axes prim::AxisGroup::*side) {
    Axes sequence;
    for (const auto& group : groups) {
      sequence.insert(sequence.end(), (group.*side).begin(), (group.*side).end());
    }
    const bool in_order = std::is_sorted(sequence.begin(), sequence.end());
    for (int axis = 0, units = 0; axis < rank_of(extents); ++axis) {
      if (extents[axis] == 1) sequence.insert(sequence.begin() + (in_order ? axis : units++), axis);
    }
    return inverse_order(sequence);
  };
  result.view.order = order_of(shape, &prim::AxisGroup::to);
  for (const auto& group : groups) {
    if (group.to.size() == 1 && std::ranges::count(group.from, x.view.channel_axis) > 0) {
      result.view.channel_axis = group.to[0];
    }
  }
  return node_like<prim::Reshape>(result, {stored_as(x, order_of(from, &prim::AxisGroup::from))},
                                  in_stored_order(result, shape));
}

Expr broadcast_to(const Expr& x, const Shape& shape) {
  Shape from = x.shape();
  if (broadcast_shapes(from, shape) != shape) {
    fail("cannot broadcast {} to {}", to_string(from), to_string(shape));
  }
  from.insert(from.begin(), shape.size() - from.size(), 1);
  Expr source = reshape(x, from);
  if (from == shape) return source;
  return node_like<prim::Broadcast>(source, {source.view.value}, in_stored_order(source, shape));
}

Expr slice(const Expr& x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  const int64_t extent = x.extent(axis);
  if (count <= 1) step = 1;
  const bool inside =
      count == 0 || (start >= 0 && start < extent && step != 0 && step >= -extent &&
                     count - 1 <= (step > 0 ? extent - 1 - start : start) / std::abs(step));
  if (count < 0 || !inside) {
    fail("cannot take {} positions from {}, {} apart, along an axis of {}", count, start, step,
         extent);
  }
  if (count == extent && step == 1) return x;
  if (step < 0) {
    check_mapped_extent(count);
    std::vector<int64_t> indices(count);
    for (int64_t i = 0; i < count; ++i) indices[i] = start + i * step;
    return resample(x, {gather_map(normalized_axis(axis, x.rank()), extent, indices)});
  }
  const int stored = stored_axis(x, axis);
  prim::Lattice lattice{Shape(x.rank(), 0), Shape(x.rank(), 1)};
  Shape shape = in_stored_order(x, x.shape());
  lattice.starts[stored] = count == 0 ? 0 : start;
  lattice.steps[stored] = step;
  shape[stored] = count;
  return node_like<prim::Slice>(x, {x.view.value}, lattice, shape);
}

Expr slice_range(const Expr& x, int64_t axis, int64_t start, int64_t stop, int64_t step) {
  if (step == 0) fail("a slice's step cannot be 0");
  const int64_t extent = x.extent(axis);
  step = std::clamp(step, -extent - 1, extent + 1);
  const auto bound = [&](int64_t i) {
    return std::clamp<int64_t>(i < 0 ? i + extent : i, step > 0 ? 0 : -1,
                               step > 0 ? extent : extent - 1);
  };
  const int64_t distance = (bound(stop) - bound(start)) * (step > 0 ? 1 : -1);
  return slice(x, axis, bound(start), std::max<int64_t>(ceil_div(distance, std::abs(step)), 0),
               step);
}

Expr concatenate(std::span<const Expr> parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to join");
  if (parts.size() == 1) return parts[0];
  const Expr& leader = leading_operand(parts);
  axis = normalized_axis(axis, leader.rank());
  std::vector<ValueId> operands;
  for (const Expr& part : parts) {
    Shape expected = leader.shape();
    if (part.rank() == leader.rank()) expected[axis] = part.extent(axis);
    if (part.shape() != expected) {
      fail("cannot join shapes {} and {} along axis {}", to_string(leader.shape()),
           to_string(part.shape()), axis);
    }
    operands.push_back(stored_as(part, leader.view.order));
  }
  return node_like<prim::Concatenate>(leader, operands, stored_axis(leader, axis));
}

Expr pad(const Expr& x, const Padding& padding, float value) {
  Expr kept = cropped(x, padding);
  Shape shape = kept.shape();
  Shape starts;
  for (int axis = 0; axis < x.rank(); ++axis) {
    starts.push_back(std::max<int64_t>(padding[axis].first, 0));
    shape[axis] += starts.back() + std::max<int64_t>(padding[axis].second, 0);
  }
  if (shape == kept.shape()) return kept;
  return node_like<prim::Pad>(kept, {kept.view.value},
                              prim::Lattice{in_stored_order(kept, starts), Shape(x.rank(), 1)},
                              in_stored_order(kept, shape), value);
}

Expr pad(const Expr& x, const Padding& padding, PadMode mode) {
  const Expr kept = cropped(x, padding);
  std::vector<AxisMap> maps;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = std::max<int64_t>(padding[axis].first, 0);
    const int64_t after = std::max<int64_t>(padding[axis].second, 0);
    if (before + after > 0) maps.push_back(pad_map(axis, kept.extent(axis), before, after, mode));
  }
  return resample(kept, std::move(maps));
}

Expr resample(const Expr& x, std::vector<AxisMap> maps) {
  for (AxisMap& map : maps) map.axis = stored_axis(x, map.axis);
  // A resize often names every axis, and leaves most as they are.
  std::erase_if(maps, [](const AxisMap& map) {
    bool same = map.input_extent == map.output_extent();
    for (int64_t i = 0; same && i < map.input_extent; ++i) {
      same = map.table[i].size() == 1 && map.table[i][0].index == i && map.table[i][0].weight == 1;
    }
    return same;
  });
  if (maps.empty()) return x;
  return node_like<prim::Resample>(x, {x.view.value}, std::move(maps));
}

Expr resize(const Expr& x, std::span<const ResizeAxis> axes, const ResizeMethod& method) {
  std::vector<AxisMap> maps;
  for (const ResizeAxis& target : axes) {
    maps.push_back(resize_map(target, x.extent(target.axis), method));
  }
  return resample(x, std::move(maps));
}

}  // namespace cnnscope::build
