#include "runtime/network.h"

namespace cnnscope {

GraphPtr Network::graph(const std::vector<Shape>& input_shapes) const {
  return graphs_.get(input_shapes, [&] {
    return std::make_shared<const Graph>(source_->lower(input_shapes, stand_ins_));
  });
}

std::shared_ptr<const Plan> Network::plan(const GraphPtr& graph, const std::vector<ValueId>& wanted,
                                          PlanOptions options) const {
  return plans_.get({graph, wanted, options}, [&] {
    return std::make_shared<const Plan>(graph, input_values(*graph), wanted, options);
  });
}

std::shared_ptr<const BackwardPass> Network::backward(const GraphPtr& graph,
                                                      const BackwardRequest& request) const {
  return backward_passes_.get(
      {graph, request}, [&] { return std::make_shared<const BackwardPass>(*graph, request); });
}

std::vector<ValueId> input_values(const Graph& graph) {
  std::vector<ValueId> values;
  values.reserve(graph.inputs.size());
  for (const NamedView& input : graph.inputs) values.push_back(input.view.value);
  return values;
}

}  // namespace cnnscope
