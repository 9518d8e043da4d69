#include <algorithm>

#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

Results shape_of(Call& call) {
  const Shape shape = call.setting(0).expr.shape();
  const int64_t rank = rank_of(shape);
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(call.integer("start", 0));
  const int64_t end = std::max(start, bound(call.integer("end", rank)));
  return integer_value(call.graph, {end - start}, {shape.begin() + start, shape.begin() + end});
}

Results size_of(Call& call) {
  return integer_value(call.graph, {}, {element_count(call.setting(0).expr.shape())});
}

Results reshape(Call& call) {
  const Value& x = call.value(0);
  Shape shape = call.setting(1).integers();
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && !call.flag("allowzero")) shape[i] = x.expr.extent(static_cast<int64_t>(i));
  }
  return reshaped(x, shape);
}

Results flatten(Call& call) {
  const Value& x = call.value(0);
  const Shape shape = x.expr.shape();
  const int rank = rank_of(shape);
  const int axis = call.integer("axis", 1) == rank ? rank : call.axis(1, rank);
  return reshaped(x, {element_count(shape, 0, axis), element_count(shape, axis, rank)});
}

Value squeezed(const Value& x, const Axes& axes) {
  Shape shape;
  for (int axis = 0; axis < x.expr.rank(); ++axis) {
    const int64_t extent = x.expr.extent(axis);
    if (std::ranges::count(axes, axis) == 0) {
      shape.push_back(extent);
    } else if (extent != 1) {
      fail("cannot squeeze axis {} of shape {}", axis, to_string(x.expr.shape()));
    }
  }
  return reshaped(x, shape);
}

Value unsqueezed(const Value& x, const Integers& positions) {
  if (positions.size() > limits::kRank)
    fail<LimitError>("it is past the limit of {} axes", limits::kRank);
  Axes axes = distinct_axes(positions, x.expr.rank() + static_cast<int>(positions.size()));
  std::ranges::sort(axes);
  Shape shape = x.expr.shape();
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshaped(x, shape);
}

Results squeeze(Call& call) {
  const Value& x = call.value(0);
  if (const auto axes = call.list("axes", 1); axes && !axes->empty())
    return squeezed(x, distinct_axes(*axes, x.expr.rank()));
  Shape shape = x.expr.shape();
  std::erase(shape, 1);
  return reshaped(x, shape);
}

Results unsqueeze(Call& call) {
  const auto axes = call.list("axes", 1);
  if (!axes) fail("its axes are missing");
  return unsqueezed(call.value(0), *axes);
}

Results transpose(Call& call) {
  const Value& x = call.value(0);
  Axes order = identity_order(x.expr.rank());
  std::ranges::reverse(order);
  if (call.has("perm")) order = distinct_axes(call.attribute<Integers>("perm"), x.expr.rank());
  check_length("perm", order.size(), x.expr.rank());
  return moved(x, [&](const Expr& values) { return build::transpose(values, order); });
}

Results expand(Call& call) {
  const Value& x = call.value(0);
  const Shape wanted = call.setting(1).integers();
  element_count(wanted);
  const Shape shape = broadcast_shapes(x.expr.shape(), wanted);
  return moved(x, [&](const Expr& values) { return build::broadcast_to(values, shape); });
}

Results tile(Call& call) {
  const Integers repeats = call.setting(1).integers();
  return moved(call.value(0), [&](const Expr& x) { return tiled(x, repeats); });
}

Value joined(std::span<const Value> parts, int64_t axis) {
  return moved(parts,
               [&](std::span<const Expr> values) { return build::concatenate(values, axis); });
}

Results concat(Call& call) { return joined(call.all_values(), call.attribute<int64_t>("axis")); }

/// Lengths of `each`, and a shorter one for what is left.
Integers equal_lengths(int64_t extent, int64_t each, int64_t count) {
  if (count > limits::kLayers) fail("splits into more than {} parts", limits::kLayers);
  Integers lengths;
  for (int64_t i = 0; i < count; ++i)
    lengths.push_back(std::clamp<int64_t>(extent - i * each, 0, each));
  return lengths;
}

std::vector<Value> split_into(const Value& x, int axis, const Integers& lengths) {
  std::vector<Value> parts;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > x.expr.extent(axis) - start) break;
    parts.push_back(
        moved(x, [&](const Expr& values) { return build::slice(values, axis, start, length); }));
    start += length;
  }
  if (parts.size() != lengths.size() || start != x.expr.extent(axis)) {
    fail("cannot split an axis of {} into {}", x.expr.extent(axis), to_string(lengths));
  }
  return parts;
}

Results split(Call& call) {
  const Value& x = call.value(0);
  const int axis = call.axis(0, x.expr.rank());
  const int64_t extent = x.expr.extent(axis);
  const auto count = static_cast<int64_t>(call.output_count());
  const Integers lengths =
      call.list("split", 1).value_or(equal_lengths(extent, ceil_div(extent, count), count));
  check_length("split", lengths.size(), call.integer("num_outputs", count));
  return split_into(x, axis, lengths);
}

Value as_sequence(std::vector<Value> items) {
  Value sequence;
  sequence.sequence = std::make_shared<const std::vector<Value>>(std::move(items));
  return sequence;
}

Results split_to_sequence(Call& call) {
  const Value& x = call.value(0);
  const int axis = call.axis(0, x.expr.rank());
  if (call.has_input(1) && call.setting(1).expr.rank() > 0)
    return as_sequence(split_into(x, axis, call.setting(1).integers()));
  const int64_t extent = x.expr.extent(axis);
  const int64_t each = call.has_input(1) ? std::min(call.integer_input(1), extent) : 1;
  if (each < 1) fail("cannot split into parts of {}", each);
  std::vector<Value> parts =
      split_into(x, axis, equal_lengths(extent, each, ceil_div(extent, each)));
  if (!call.has_input(1) && !call.flag("keepdims", true)) {
    for (Value& part : parts) part = squeezed(part, {axis});
  }
  return as_sequence(std::move(parts));
}

Results sequence_construct(Call& call) { return as_sequence(call.all_values()); }

Results sequence_at(Call& call) {
  const std::vector<Value>& items = call.sequence(0);
  const int64_t position = call.integer_input(1);
  const int64_t count = std::ssize(items);
  if (position < -count || position >= count)
    fail("a sequence of {} has no item {}", count, position);
  return items[position < 0 ? position + count : position];
}

Results concat_from_sequence(Call& call) {
  std::vector<Value> items = call.sequence(0);
  const int64_t axis = call.attribute<int64_t>("axis");
  if (call.flag("new_axis")) {
    for (Value& item : items) item = unsqueezed(item, {axis});
  }
  return joined(items, axis);
}

constexpr Operator kShapeOperators[] = {
    {"Concat", concat, "axis"},
    {"ConcatFromSequence", concat_from_sequence, "axis new_axis"},
    {"Expand", expand},
    {"Flatten", flatten, "axis"},
    {"Reshape", reshape, "allowzero"},
    {"SequenceAt", sequence_at},
    {"SequenceConstruct", sequence_construct},
    {"Shape", shape_of, "end start"},
    {"Size", size_of},
    {"Split", split, "axis num_outputs split"},
    {"SplitToSequence", split_to_sequence, "axis keepdims"},
    {"Squeeze", squeeze, "axes"},
    {"Tile", tile},
    {"Transpose", transpose, "perm"},
    {"Unsqueeze", unsqueeze, "axes"},
};

}  // namespace

std::span<const Operator> shape_operators() { return kShapeOperators; }

}  // namespace cnnscope::onnx
