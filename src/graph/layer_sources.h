#pragma once

#include <vector>

#include "graph/graph.h"

namespace cnnscope {

/// The first layer that holds this value, or null.
const Layer* layer_naming(const Graph& graph, ValueId value);

/// For each layer, the earlier layers that it reads directly, in order. -1 stands for any of the
/// model's inputs that no layer names.
std::vector<std::vector<int>> layer_sources(const Graph& graph);

/// The same as the model's file has it. A convolution takes a layer of zero padding into its own
/// window, and here reads that layer again.
std::vector<std::vector<int>> written_sources(const Graph& graph);

}  // namespace cnnscope
