#include "model/layout.h"

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"

namespace cnnscope {

Layout::Layout(const Shape& shape, const Axes& order, int channel, int64_t fed_batch)
    : channel_axis(channel), stored_shape_(permuted(shape, inverse_order(order))) {
  // A value with one axis is a single vector, unless it has one number for each item.
  const bool may_be_batch = channel_axis != 0 || (shape.size() == 1 && fed_batch > 1);
  Axes sequence;
  if (!shape.empty() && shape[0] == fed_batch && may_be_batch) {
    batch = fed_batch;
    sequence.push_back(batch_axis = 0);
    if (channel_axis == 0) channel_axis = -1;
  }
  for (int axis = batch_axis + 1; axis < rank_of(shape); ++axis) {
    if (axis != channel_axis) sequence.push_back(axes.emplace_back(axis));
  }
  if (channel_axis >= 0) {
    channels = shape[channel_axis];
    sequence.push_back(channel_axis);
  }
  extents = permuted(shape, axes);
  positions = element_count(extents);
  order_ = permuted(order, sequence);
  row_size_ = channels;
}

Layout::Layout(const LayerValues& layer, int64_t fed_batch)
    : Layout(layer.shape(), layer.order, layer.channel_axis, fed_batch) {
  if (!layer.positions) return;
  const Graph& graph = layer.positions->graph();
  const View& view = graph.layers.at(layer.index).view;
  if (graph[view.value].shape == layer.stored.shape()) *this = {*layer.positions, view, fed_batch};
}

Shape Layout::shape() const {
  Shape shape = extents;
  shape.insert(shape.begin(), batch);
  shape.push_back(channels);
  return shape;
}

Tensor Layout::arranged(const Tensor& stored) const {
  const Tensor all = transposed(as_floats(stored), order_);
  if (!rows_) return all.reshaped(shape());
  Tensor result(shape());
  float* next = result.data();
  for (const int64_t row : *rows_)
    next = std::copy_n(all.data() + row * row_size_, row_size_, next);
  return result;
}

Tensor Layout::stored(const Tensor& arranged) const {
  const Shape shape = permuted(stored_shape_, order_);
  Tensor all = rows_ ? Tensor::filled(shape, 0) : arranged.reshaped(shape);
  for (int64_t i = 0; rows_ && i < std::ssize(*rows_); ++i) {
    std::copy_n(arranged.data() + i * row_size_, row_size_, all.data() + (*rows_)[i] * row_size_);
  }
  return transposed(all, inverse_order(order_));
}

Tensor Layout::along_channels(std::span<const float> values) const {
  const Tensor vector({channels}, values);
  if (channels != row_size_) {
    Shape each(extents.size() + 1, 1);
    each.push_back(channels);
    return stored(broadcast(vector.reshaped(each), shape()));
  }
  Shape shape = permuted(stored_shape_, order_);
  int64_t size = 1;
  for (auto extent = shape.rbegin(); extent != shape.rend(); ++extent) {
    if (size == row_size_) *extent = 1;
    size *= *extent;
  }
  return transposed(vector.reshaped(shape), inverse_order(order_));
}

Box Layout::stored_box(int64_t position, int64_t channel) const {
  const Shape shape = permuted(stored_shape_, order_);
  const int64_t copies = channels / std::max<int64_t>(row_size_, 1);
  Box box(shape.size());
  for (int64_t copy = 0; copy < copies; ++copy) {
    if (channel >= 0 && copy != channel / row_size_) continue;
    const int64_t row = rows_ ? (*rows_)[position * copies + copy] : position;
    for (const int64_t end : {int64_t{0}, row_size_ - 1}) {
      const Shape at =
          position_in(shape, row * row_size_ + (channel < 0 ? end : channel % row_size_));
      for (size_t i = 0; i < at.size(); ++i) box[order_[i]] = box[order_[i]].joined({at[i], at[i]});
    }
  }
  return box;
}

int64_t Layout::position_number(const Shape& at) const {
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

Shape Layout::position_in(const Shape& extents, int64_t number) {
  Shape at = strides_of(extents);
  for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = number / at[axis] % extents[axis];
  return at;
}

}  // namespace cnnscope
