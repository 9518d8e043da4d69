#pragma once

#include <memory>
#include <span>

#include "cnnscope/layer.h"
#include "graph/graph.h"
#include "graph/positions.h"
#include "model/arrays.h"

namespace cnnscope {

/// Which axes of a value are its batch, its positions and its channels, and where in the input each
/// position lies. It reads the stored value as (batch, positions..., channels), where an axis that
/// the value lacks has extent 1.
///
/// Where the input's pixels can be followed to a grid, the positions are that grid, upright,
/// however the model has folded it. Heads and anchors then count as more channels, and tokens that
/// lie nowhere are left out.
///
/// Otherwise it goes by the axes. The first is the batch only if it is as long as the batch that
/// the model is fed, and all but that and the channels' hold positions.
class Layout {
 public:
  Layout(const Graph& graph, const View& view, int64_t fed_batch)
      : Layout(graph.shape(view), view.order, view.channel_axis, fed_batch) {}
  Layout(const Positions& followed, const View& view, int64_t fed_batch);
  Layout(const LayerValues& layer, int64_t fed_batch);
  /// `shape` and `channel_axis` are the model's, and its axis i is stored at order[i].
  Layout(const Shape& shape, const Axes& order, int channel_axis, int64_t fed_batch);

  Tensor arranged(const Tensor& stored) const;
  /// The inverse, with zeros for what is left out.
  Tensor stored(const Tensor& arranged) const;
  Shape shape() const;

  /// A value for each channel, as an array that broadcasts to the stored one.
  Tensor along_channels(std::span<const float> values) const;

  /// A position's row-major number. Throws UsageError if it lies outside.
  int64_t position_number(const Shape& at) const;
  Shape position(int64_t number) const { return position_in(extents, number); }
  static Shape position_in(const Shape& extents, int64_t number);
  /// Where the first item's position is stored. A `channel` of -1 means all.
  Box stored_box(int64_t position, int64_t channel) const;

  bool is_placed() const { return !grid.empty(); }
  /// The positions are not simply those along the value's axes.
  bool is_refolded() const { return refolded_; }

  /// The axes are numbered as the model does, with -1 for one that is absent.
  int batch_axis = -1;
  Axes axes;
  int channel_axis = -1;
  int64_t batch = 1;
  Shape extents;
  int64_t positions = 1;
  int64_t channels = 1;
  /// For each spatial axis of the input: how many positions lie along it, and where. Both are empty
  /// where the positions are not known to form a grid in the input.
  Shape grid;
  std::vector<Affine> to_input;
  /// For each item, the tokens that are left out.
  int64_t unplaced = 0;

 private:
  void follow(const View& view, Places places, const Shape& input_size);
  bool fold(const View& view, const Places& places, const Shape& input_size, bool allows_copies);
  bool is_plain(const Cells& cells, const View& view) const;

  Shape stored_shape_;
  /// The stored axes in the order of batch, positions and channels.
  Axes order_;
  /// In that order the value is rows of this many values.
  int64_t row_size_ = 1;
  /// The row for each item, position and head or anchor. Null where they are all in order.
  std::shared_ptr<const std::vector<int32_t>> rows_;
  bool refolded_ = false;
};

}  // namespace cnnscope
