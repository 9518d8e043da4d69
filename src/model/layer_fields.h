#pragma once

#include <optional>
#include <vector>

#include "cnnscope/summary.h"
#include "model/feed.h"

namespace cnnscope {

/// The size, stride and padding of each layer's receptive field; nothing for a layer that depends
/// on no input with spatial axes. Takes time in line with the number of layers.
std::vector<std::optional<ReceptiveField>> layer_fields(const Feed& feed);

}  // namespace cnnscope
