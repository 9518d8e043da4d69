#pragma once

#include <optional>
#include <vector>

#include "runtime/network.h"

namespace cnnscope {

/// The side of the pictures that most networks are trained on.
inline constexpr int64_t kUsualSide = 224;

/// The axes of an input that are neither its batch nor its channels.
Axes spatial_axes(const InputSpec& input);

/// Whether any of those has no fixed extent.
bool leaves_size_open(const InputSpec& input);

/// Where a picture's axes go in an input. `channels` is -1 for an input of grey values alone.
struct PictureAxes {
  int height;
  int width;
  int channels;
};
/// Nothing for an input that cannot be a picture.
std::optional<PictureAxes> picture_axes(const InputSpec& input);

/// An input's shape with open extents filled in: `size` for the spatial axes, 1 for the batch and
/// `channels` for the channels.
Shape filled_shape(const InputSpec& input, const Shape& size, int64_t channels = 3);

/// The graph for `shapes`. If the model refuses them, the open spatial extents of the inputs marked
/// `movable` go to the nearest that it accepts.
GraphPtr nearest_graph(const Network& network, const std::vector<Shape>& shapes,
                       const std::vector<bool>& movable);

/// The graph for no input in particular. Open extents are `size`, or else near a usual one.
GraphPtr nominal_graph(const Network& network, const Shape& size = {});

/// Throws UsageError unless `size` is empty or can be this input's spatial extents.
void check_size(const InputSpec& input, const Shape& size);

}  // namespace cnnscope
