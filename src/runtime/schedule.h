#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace cnnscope {

/// A node that runs as a stage of an earlier node's epilogue.
struct Link {
  ValueId node;
  kernels::Stage stage;
  /// The stage's operand, or -1.
  ValueId operand;
};

/// One pass over memory: a node, and the element-wise chain that follows it.
struct Step {
  ValueId head;
  /// False where the head exists already, and only the chain runs.
  bool computes_head = true;
  std::vector<Link> chain = {};
  /// The value of this step that later links take as their operand without reading memory, or -1.
  ValueId held = -1;
  /// Values that no later step reads.
  std::vector<ValueId> last_reads = {};

  /// What the head reads, or the head itself where it exists already.
  std::vector<ValueId> inputs(const Graph& graph) const {
    return computes_head ? graph[head].inputs : std::vector{head};
  }
  ValueId result() const { return chain.empty() ? head : chain.back().node; }
};

/// What to compute and in which order, to get some of a graph's values from others.
struct Schedule {
  Schedule(const Graph& graph, std::span<const ValueId> given, std::span<const ValueId> wanted);

  std::vector<Step> steps;
  /// By node: whether a step reads it from memory. Other values live in registers, unless wanted.
  std::vector<bool> is_read;
  std::vector<bool> is_wanted;
  /// By node: whether its memory may outlive it, in the caller's hands or under another shape.
  std::vector<bool> is_shared;
  /// By node: the step that computes it, or -1.
  std::vector<int> step_of;
};

}  // namespace cnnscope
