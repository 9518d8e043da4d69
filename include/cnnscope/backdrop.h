#pragma once

#include <vector>

#include "cnnscope/affine.h"
#include "cnnscope/preprocessing.h"

namespace cnnscope {

/// Positions of the input, as the first and the count along each spatial axis.
struct Region {
  Shape first;
  Shape size;
};

/// What a result is drawn on or beside: one item of the input's batch.
struct Backdrop {
  /// (spatial..., channels) from 0 to 255, red first. An array's own range is stretched to that.
  Tensor pixels;
  /// The picture that was given. It has no samples where the input was an array.
  Picture picture;
  /// How that became the input.
  Preprocessing preprocessing = {};
  /// The picture's own height and width, or the array's spatial extents. Boxes, regions and heat
  /// are in these pixels.
  Shape size = {};
  /// For each spatial axis, from the input's pixels to those.
  std::vector<Affine> to_picture = {};
  /// The parts that the model was not shown, and the colour that it saw there.
  std::vector<std::array<double, 4>> masks = {};
  std::vector<float> mask_colour = {};
};

/// Where a map lies in the input.
struct MapPlacement {
  /// For each spatial axis of the input, the map's extent, and the way from its cells to pixels.
  /// Both are empty for a map that is not known to lie in the input.
  Shape grid;
  std::vector<Affine> to_input;
  /// The part of the input that has any effect on the map.
  Region seen;
};

}  // namespace cnnscope
