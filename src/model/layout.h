#pragma once

#include "graph/graph.h"

namespace cnnscope {

/// Reads a stored value as (batch, spatial..., channels), whatever its model's axis order. An axis
/// that it lacks gets extent 1.
class MapLayout {
 public:
  MapLayout(const Graph& graph, const View& view);
  MapLayout(const Graph& graph, const View& view, Axes spatial);

  Tensor arranged(const Tensor& stored) const;
  /// The inverse.
  Tensor stored(const Tensor& arranged) const;
  Shape shape() const;

  /// A position's row-major number. Throws UsageError if it lies outside.
  int64_t position_number(const Shape& at) const;
  Shape position(int64_t number) const;

  int64_t batch = 1;
  /// The spatial axes, as the model numbers them.
  Axes axes;
  Shape extents;
  int64_t positions = 1;
  int64_t channels = 1;

 private:
  Shape stored_shape_;
  Axes order_;
};

/// A copy of one item of a batch, without the batch axis.
Tensor batch_item(const Tensor& batch, int64_t item = 0);
/// Equal arrays along a new first axis. A single one stays as it is.
Tensor stacked(std::span<const Tensor> parts);
/// Broadcasts as NumPy does.
Tensor elementwise(BinaryOp op, const Tensor& x, const Tensor& y);

}  // namespace cnnscope
