#pragma once

#include <vector>

#include "model/feed.h"

// What if a layer were otherwise? The graph gains a node after each such layer, so that every
// command sees the change, and gradients too.
namespace cnnscope {

struct ChangedGraph {
  GraphPtr graph;
  /// The constants that make the changes, each with the value that would make none.
  std::vector<ValueId> switches;
  std::vector<Tensor> neutral;
  std::vector<Note> notes;
  /// What it was made from. Both have the same layers.
  GraphPtr original;
};

/// Applies the feed's `zero` and `values`. Throws UsageError for one that does not fit.
std::shared_ptr<const ChangedGraph> changed_graph(const Feed& feed);

}  // namespace cnnscope
