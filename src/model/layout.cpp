#include "model/layout.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "model/receptive_field.h"
#include "ops/elementwise.h"

namespace cnnscope {

MapLayout::MapLayout(const Graph& graph, const View& view)
    : MapLayout(graph, view, position_axes(view)) {}

MapLayout::MapLayout(const Graph& graph, const View& view, Axes spatial)
    : axes(std::move(spatial)), stored_shape_(graph[view.value].shape) {
  const Shape shape = graph.shape(view);
  Axes sequence = axes;
  extents = permuted(shape, sequence);
  positions = element_count(extents);
  if (!shape.empty() && view.channel_axis != 0 && (axes.empty() || axes[0] != 0)) {
    batch = shape[0];
    sequence.insert(sequence.begin(), 0);
  }
  if (view.channel_axis >= 0) {
    channels = shape[view.channel_axis];
    sequence.push_back(view.channel_axis);
  }
  order_ = permuted(view.order, sequence);
}

Shape MapLayout::shape() const {
  Shape shape = extents;
  shape.insert(shape.begin(), batch);
  shape.push_back(channels);
  return shape;
}

Tensor MapLayout::arranged(const Tensor& stored) const {
  if (stored.type() != DType::float32) {
    return arranged(evaluate(prim::Cast(DType::float32), {&stored, 1}));
  }
  return transposed(stored, order_).reshaped(shape());
}

Tensor MapLayout::stored(const Tensor& arranged) const {
  return transposed(arranged.reshaped(permuted(stored_shape_, order_)), inverse_order(order_));
}

int64_t MapLayout::position_number(const Shape& at) const {
  bool inside = at.size() == extents.size();
  int64_t number = 0;
  for (size_t axis = 0; inside && axis < at.size(); ++axis) {
    inside = at[axis] >= 0 && at[axis] < extents[axis];
    if (inside) number = number * extents[axis] + at[axis];
  }
  if (!inside && extents.empty())
    fail<UsageError>("it has no positions. Leave out {}", option("at"));
  if (!inside) {
    fail<UsageError>("position {} is not inside its maps of {}. Positions count from 0",
                     to_string(at), to_string(extents));
  }
  return number;
}

Shape MapLayout::position(int64_t number) const {
  Shape at = strides_of(extents);
  for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = number / at[axis] % extents[axis];
  return at;
}

Tensor batch_item(const Tensor& batch, int64_t item) {
  const Shape shape(batch.shape().begin() + 1, batch.shape().end());
  const int64_t size = element_count(shape);
  return {shape, batch.values().subspan(item * size, size)};
}

Tensor stacked(std::span<const Tensor> parts) {
  if (parts.size() == 1) return parts[0];
  Shape shape = parts[0].shape();
  shape.insert(shape.begin(), std::ssize(parts));
  Tensor stack(shape);
  float* next = stack.data();
  for (const Tensor& part : parts) next = std::ranges::copy(part.values(), next).out;
  return stack;
}

Tensor elementwise(BinaryOp op, const Tensor& x, const Tensor& y) {
  return evaluate(prim::Binary(op), std::array{x, y});
}

}  // namespace cnnscope
