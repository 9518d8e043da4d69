#pragma once

#include <span>

#include "cnnscope/layer.h"
#include "graph/graph.h"

namespace cnnscope {

/// Which axes of a value are its batch, its positions and its channels. It reads the stored value
/// as (batch, positions..., channels), where an axis that the value lacks has extent 1.
///
/// The first axis is the batch only if it is as long as the batch that the model is fed, since
/// models also keep windows, heads and frames there. All axes but that and the channels' hold
/// positions.
class Layout {
 public:
  Layout(const Graph& graph, const View& view, int64_t fed_batch)
      : Layout(graph.shape(view), view.order, view.channel_axis, fed_batch) {}
  Layout(const LayerValues& layer, int64_t fed_batch)
      : Layout(layer.shape(), layer.order, layer.channel_axis, fed_batch) {}
  /// `shape` and `channel_axis` are the model's, and its axis i is stored at order[i].
  Layout(const Shape& shape, const Axes& order, int channel_axis, int64_t fed_batch);

  Tensor arranged(const Tensor& stored) const;
  /// The inverse.
  Tensor stored(const Tensor& arranged) const;
  Shape shape() const;

  /// A position's row-major number. Throws UsageError if it lies outside.
  int64_t position_number(const Shape& at) const;
  Shape position(int64_t number) const { return position_in(extents, number); }
  static Shape position_in(const Shape& extents, int64_t number);

  /// The axes are numbered as the model does, with -1 for one that is absent.
  int batch_axis = -1;
  Axes axes;
  int channel_axis = -1;
  int64_t batch = 1;
  Shape extents;
  int64_t positions = 1;
  int64_t channels = 1;

 private:
  Shape stored_shape_;
  Axes order_;
};

/// One item of a batch, without the batch axis. It shares the batch's memory.
Tensor batch_item(const Tensor& batch, int64_t item = 0);
/// Equal arrays along a new first axis. A single one stays as it is.
Tensor stacked(std::span<const Tensor> parts);
/// Broadcasts as NumPy does.
Tensor elementwise(BinaryOp op, const Tensor& x, const Tensor& y);

}  // namespace cnnscope
