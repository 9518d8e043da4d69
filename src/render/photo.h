#pragma once

#include <string>
#include <vector>

#include "cnnscope/predictions.h"
#include "render/raster.h"

namespace cnnscope {

/// A backdrop with two spatial axes as an 8-bit RGB picture, and the ways into that.
struct Photo {
  /// The picture that was given, or else the input. Its longer side is brought between these.
  Photo(const Backdrop& backdrop, int64_t shortest_side, int64_t longest_side);

  /// A copy with heat from 0 to 1 laid over it.
  Picture with_heat(const Tensor& heat, const MapPlacement& placement,
                    const HeatStyle& style) const;
  /// Draws a box, or a ring around a place, on `canvas`, which has this photo's size.
  void mark(Picture& canvas, const Detection& where, Rgb colour) const;
  /// Its class and score, above that mark.
  Label caption(const Detection& where, Rgb colour) const;

  Rectangle area_of(const std::array<double, 4>& box) const;

  Picture rgb;
  std::vector<Affine> from_input;
  std::vector<Affine> from_picture;
};

/// Bright, and unlike those of nearby numbers.
Rgb class_colour(int64_t index);

/// Empty unless the preprocessing is a guess.
std::string guess_in_words(const Backdrop& backdrop);

}  // namespace cnnscope
