#pragma once

#include <vector>

#include "graph/graph.h"

namespace cnnscope {

/// For each layer, the earlier layers that it reads directly, in order. -1 stands for any of the
/// model's inputs that no layer names.
std::vector<std::vector<int>> layer_sources(const Graph& graph);

}  // namespace cnnscope
