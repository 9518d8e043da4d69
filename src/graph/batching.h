#pragma once

#include <vector>

#include "graph/graph.h"

namespace cnnscope {

/// A graph that computes `single` for each of `items` on its own. `batched` tells which inputs
/// hold an item each; the others are shared. In every layer the items take the place of a leading
/// axis of 1, or else become a new first axis.
Graph for_each_item(const Graph& single, const std::vector<bool>& batched, int64_t items);

}  // namespace cnnscope
