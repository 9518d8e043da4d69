#pragma once

#include <memory>
#include <tuple>
#include <vector>

#include "core/recent.h"
#include "graph/model_source.h"
#include "runtime/backward.h"
#include "runtime/plan.h"

namespace cnnscope {

using GraphPtr = std::shared_ptr<const Graph>;

/// A loaded model, with the graphs and plans that were last made from it.
class Network {
 public:
  Network(std::shared_ptr<const ModelSource> source, StandIns stand_ins)
      : source_(std::move(source)), stand_ins_(std::move(stand_ins)) {}

  const ModelInfo& info() const { return source_->info(); }
  /// Throws Error if a layer cannot take shapes that the file left to the caller, since others may
  /// do. A model that was exported for one item is run once for each.
  GraphPtr graph(const std::vector<Shape>& input_shapes) const;
  /// The same, but such a layer is skipped: for when no other size does better.
  GraphPtr partial_graph(const std::vector<Shape>& input_shapes) const;
  /// A plan from the graph's inputs.
  std::shared_ptr<const Plan> plan(const GraphPtr& graph, const std::vector<ValueId>& wanted,
                                   PlanOptions options) const;
  std::shared_ptr<const BackwardPass> backward(const GraphPtr& graph,
                                               const BackwardRequest& request) const;

 private:
  Graph lower(const std::vector<Shape>& input_shapes) const;

  std::shared_ptr<const ModelSource> source_;
  StandIns stand_ins_;
  mutable Recent<std::vector<Shape>, GraphPtr> graphs_{8};
  mutable Recent<std::tuple<GraphPtr, std::vector<ValueId>, PlanOptions>,
                 std::shared_ptr<const Plan>>
      plans_{16};
  mutable Recent<std::pair<GraphPtr, BackwardRequest>, std::shared_ptr<const BackwardPass>>
      backward_passes_{16};
};

/// The nodes of a graph's inputs, in order.
std::vector<ValueId> input_values(const Graph& graph);
/// The shapes that a graph was lowered for.
std::vector<Shape> input_shapes_of(const Graph& graph);

}  // namespace cnnscope
