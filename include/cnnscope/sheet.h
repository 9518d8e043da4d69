#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/figure.h"
#include "cnnscope/layer.h"

namespace cnnscope {

struct SheetOptions {
  /// "grid", "strip" for all channels in one row, or "pca" for the first three principal components
  /// as one colour picture.
  std::string layout = "grid";
  /// "standard" or "minmax" for each channel alone; "layer" or "symmetric" for one scale.
  std::string normalize = "standard";
  /// viridis, magma, inferno, gray, coolwarm, RdBu_r, turbo or jet.
  std::string cmap = "viridis";
  /// One pixel a value, whose palette index is its level, and nothing else.
  bool bare = false;
  /// Which slice of a 3-D layer to draw: by default the middle one. Negative counts from the end.
  std::optional<int64_t> slice;
  /// Where the layer has no such slice, draw the nearest rather than throw. Likewise, leave out
  /// the `channels` that it lacks.
  bool nearest_slice = false;
  /// The size of the input's batch, and which of its items to draw. A layer whose first axis has
  /// another extent is taken to have no batch axis.
  int64_t batch = 1;
  int64_t item = 0;
  /// The channels to draw, in this order; none means all. A scale that channels share stays that of
  /// the whole layer. A layer with one position is always drawn whole.
  std::vector<int64_t> channels = {};
  /// How many maps a grid puts side by side. By default it comes out a little wider than high.
  std::optional<int64_t> columns = {};

  /// Throws UsageError for an unknown name, an item outside the batch, or options that conflict.
  void check() const;
};

/// What drawing a layer found out about the chosen item of its batch.
struct SheetFacts {
  /// The axes besides batch and channels.
  int spatial_axes = 0;
  /// Channels that are zero everywhere, and those that are some other constant, but for rounding
  /// noise. Both are empty for a layer with one position.
  std::vector<int64_t> dead;
  std::vector<int64_t> constant;
  int64_t nans = 0;
  int64_t infinities = 0;
  /// Of the finite values; 0 where there are none.
  float lowest = 0;
  float highest = 0;
  /// For a 3-D layer, the slice drawn and how many there are.
  int64_t slice = 0;
  int64_t slices = 0;
  /// How many channels stand side by side; 0 for a chart.
  int64_t columns = 0;
  /// Those of the chosen channels that were drawn; empty where none were chosen.
  std::vector<int64_t> channels = {};
};

/// A picture of one layer. It keeps a byte for each value drawn, and not the layer itself.
class Sheet : public Figure {
 public:
  explicit Sheet(const LayerValues& layer, const SheetOptions& options = {})
      : Sheet(layer, options, {}) {}

  const SheetFacts& facts() const { return facts_; }

 private:
  Sheet(const LayerValues& layer, const SheetOptions& options, SheetFacts facts);

  SheetFacts facts_;
};

/// The number of axes besides batch and channels in a layer of this shape.
int spatial_axis_count(const Shape& shape, int channel_axis, int64_t batch);

}  // namespace cnnscope
