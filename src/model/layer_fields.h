#pragma once

#include <optional>
#include <vector>

#include "cnnscope/summary.h"
#include "graph/model_source.h"

namespace cnnscope {

/// The size, stride and padding of each layer's receptive field; nothing for a layer that depends
/// on no input with spatial axes. Takes time in line with the number of layers.
std::vector<std::optional<ReceptiveField>> layer_fields(const ModelInfo& info, const Graph& graph);

}  // namespace cnnscope
