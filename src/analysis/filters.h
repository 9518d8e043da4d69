#pragma once

#include <optional>

#include "cnnscope/explain.h"
#include "graph/graph.h"

namespace cnnscope {

/// Nothing for a layer with no kernel. The order of colours is left for the caller to fill in.
std::optional<Filters> find_filters(const Graph& graph, const Layer& layer);

}  // namespace cnnscope
