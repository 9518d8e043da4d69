#include "cnnscope/layer.h"

#include "core/shape.h"
#include "model/arrays.h"

namespace cnnscope {

Shape LayerValues::shape() const { return permuted(stored.shape(), order); }

Tensor LayerValues::values() const { return transposed(stored, order); }

Tensor LayerValues::channels_last() const {
  const Tensor floats = as_floats(stored);
  if (channel_axis < 0) return transposed(floats, order);
  const int rank = stored.rank();
  return transposed(floats, permuted(order, move_axis_order(rank, channel_axis, rank - 1)));
}

}  // namespace cnnscope
