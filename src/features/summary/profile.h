#pragma once

#include "cnnscope/summary.h"
#include "runtime/network.h"

namespace cnnscope {

/// Runs a graph several times on the caller's ThreadScope, handing over every layer as `maps`
/// does, and fills in the times of `summary`, which has a row for each layer. Without `inputs`,
/// the graph is fed noise.
void add_profile(Summary& summary, const GraphPtr& graph, std::vector<Tensor> inputs);

}  // namespace cnnscope
