#pragma once

#include "cnnscope/explain.h"
#include "features/viewer/packet.h"
#include "model/backdrop.h"

// What is shaped as an input, for the page: a picture, or with under two spatial axes, curves.
namespace cnnscope {

/// A picture as the model saw it, but from the original's pixels where it has more.
Picture shown_picture(const Picture& original, const InputFeed& input,
                      std::span<const float> mask_colour);
/// A map as it lies over an input of this size, shrunk to what the page can show. The result is
/// (height, width, 1), and of a volume, the middle slice.
Tensor over_input(const Tensor& map, const MapPlacement& placement, const Shape& size, Blend blend);
/// The backdrop's picture, if it has one, is a shown_picture.
nlohmann::json add_input(Packet& packet, const Backdrop& backdrop, int64_t slice);
/// The `projection` of an explanation's first unit, and the `patch` of the input that it sees.
nlohmann::json add_projection(Packet& packet, const Explanation& explanation);

}  // namespace cnnscope
