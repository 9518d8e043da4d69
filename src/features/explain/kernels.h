#pragma once

#include <optional>

#include "cnnscope/explain.h"
#include "graph/graph.h"

namespace cnnscope {

/// The layer's first convolution whose kernel is a weight.
std::optional<ValueId> kernel_user(const Graph& graph, const Layer& layer);
/// Throws UsageError if there is none. The order of colours is left for the caller to fill in.
Filters find_filters(const Graph& graph, const Layer& layer);

}  // namespace cnnscope
