#pragma once

#include <functional>
#include <vector>

#include "graph/graph.h"

namespace cnnscope {

/// The axes of a layer, in its model's order, that are neither its batch nor its channels.
Axes position_axes(const View& view);

/// Follows positions back through a graph to one of its inputs. Make one and ask it many times,
/// from any thread. The graph must outlive it.
class FieldTracer {
 public:
  /// `input` is a place in graph.inputs.
  explicit FieldTracer(const Graph& graph, int input = 0);

  bool depends_on_input(ValueId value) const { return depends_[value]; }

  /// The box of input positions that can change a layer's values at `at`, which has a number for
  /// each of its position_axes(). A `channel` of -1 means all. The box has an interval for each
  /// axis of the input, in the model's order, and lies inside it. They are all empty where nothing
  /// in the input matters. Throws UsageError for a position outside the layer.
  Box behind(const View& layer, const Shape& at, int64_t channel = -1) const;

  /// Hears of each node on the way back, with all that is read of it, which it may narrow.
  /// Returns whether to go on to that node's inputs.
  using Visitor = std::function<bool(ValueId, Box&)>;
  /// The walk itself, from `box` of a node. Nothing is clipped unless the visitor does it.
  void trace(ValueId value, Box box, const Visitor& visit) const;

  ValueId input() const { return input_; }

 private:
  const Graph* graph_;
  ValueId input_;
  /// By node.
  std::vector<bool> depends_;
  std::vector<Site> sites_;
};

}  // namespace cnnscope
