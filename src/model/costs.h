#pragma once

#include "cnnscope/summary.h"
#include "graph/graph.h"

namespace cnnscope {

/// A summary with a row for each of the graph's layers, holding its shape, parameters,
/// multiply-adds, memory and saving, and with their totals. No weight is read.
Summary count_costs(const Graph& graph);

}  // namespace cnnscope
