#pragma once

#include "cnnscope/backdrop.h"
#include "model/job.h"

// Maps a layer's positions, through the input, to the pixels of the user's picture.
namespace cnnscope {

/// The input, with an array's own range standing for pixels from 0 to 255.
InputFeed as_picture_input(const JobState& job, const InputFeed& input);

/// For each channel, the input's value where nothing is shown: the data's mean colour, or for an
/// array 0.
std::vector<float> blank_values(const JobState& job, const InputFeed& input, int64_t item);

/// A backdrop without pixels: only its size, and where the input lies in it.
Backdrop frame_of(const JobState& job, const InputFeed& input, int64_t item);
/// It has `pixels` where asked, and where there is no picture to draw on.
Backdrop backdrop_of(const JobState& job, const InputFeed& input, int64_t item, bool with_pixels);

/// Where a layer's positions lie. Its grid is empty where that is not known.
MapPlacement placement_of(const Feed& feed, const InputFeed& input, const View& view);

/// The same for an output. One that has the input's size, or a whole fraction of it, was trained to
/// line up with the input, wherever its padding has moved its centres.
MapPlacement output_placement(const Feed& feed, const InputFeed& input, const View& view);

/// A grid whose cells share out an input of this size equally.
MapPlacement over_whole_input(const Shape& grid, const Shape& size);

/// Each of `first`, and then that axis's of `next`.
std::vector<Affine> chained(std::span<const Affine> first, std::span<const Affine> next);

/// The pixels of a frame of this size whose centres lie in `region` of the input.
Region region_in(const Region& region, std::span<const Affine> from_input, const Shape& size);

/// The smallest region that holds `share` of a (spatial..., channels) map's squares along each
/// axis.
Region region_holding(const Tensor& map, double share);

enum class Blend { nearest, linear };

/// A map of (cells..., channels) in a frame of this size, which `from_input` leads to. It is zero
/// where the model did not look, and fades beyond its outermost centres.
Tensor spread(const Tensor& map, const MapPlacement& placement, std::span<const Affine> from_input,
              const Shape& size, Blend blend = Blend::linear);
/// The same in the input itself, which has this size.
inline Tensor spread(const Tensor& map, const MapPlacement& placement, const Shape& size) {
  return spread(map, placement, std::vector<Affine>(size.size()), size);
}

}  // namespace cnnscope
