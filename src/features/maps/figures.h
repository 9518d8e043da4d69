#pragma once

#include "cnnscope/tensor.h"
#include "render/canvas.h"
#include "render/levels.h"
#include "render/page.h"

namespace cnnscope {

/// What every kind of sheet is drawn from.
struct SheetContent {
  /// (height, width, channels)
  Tensor values;
  LayerStatistics statistics;
  Normalization normalization = Normalization::standard;
  Palette colours;
  /// Its title and notes. The figure adds the rest.
  PageText text;
  /// The number in the layer of each channel of `values`; empty where they are all there.
  std::vector<int64_t> chosen = {};

  int64_t number_of(int64_t channel) const { return chosen.empty() ? channel : chosen[channel]; }
};

/// How many channels a grid puts side by side, to come out a little wider than it is high.
int64_t grid_columns(const Shape& maps);

/// One pixel a value.
Canvas draw_bare(const SheetContent& content, int64_t columns);
/// Numbered maps.
Canvas draw_grid(const SheetContent& content, int64_t columns);
/// The first three principal components, as red, green and blue.
Canvas draw_components(const SheetContent& content, bool bare);
/// For a height of 1: a row for each channel, against position.
Canvas draw_sequence(const SheetContent& content);
/// For a single position: a bar for each channel.
Canvas draw_bars(const SheetContent& content);

}  // namespace cnnscope
