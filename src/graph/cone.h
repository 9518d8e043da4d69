#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace cnnscope {

/// A graph that brings some of another's values up to date, after parts of others have changed. It
/// computes only the positions that the changes can reach, and takes the rest from the earlier run.
struct Cone {
  struct Change {
    ValueId node;
    Box part;
  };

  /// `stale` are the nodes between the changes and `wanted`, ascending.
  Cone(const Graph& original, std::span<const ValueId> stale, std::span<const Change> changes,
       std::span<const ValueId> wanted);

  /// Its inputs are each change's part, and then the earlier values of `earlier`. Its outputs are
  /// the wanted values, whole.
  Graph graph;
  std::vector<ValueId> earlier;
};

/// Whether a cone may read the earlier values of this node's operands.
bool reads_around_change(const Graph& graph, const Node& node);

}  // namespace cnnscope
