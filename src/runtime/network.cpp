#include "runtime/network.h"

#include <algorithm>

#include "graph/batching.h"

namespace cnnscope {
namespace {

/// Whether the file itself states this shape, apart from a batch that can be of any size.
bool is_stated(const InputSpec& input, Shape shape) {
  if (!shape.empty() && !input.shape.empty() && input.shape[0] <= 1) shape[0] = input.shape[0];
  return shape == input.shape;
}

}  // namespace

GraphPtr Network::graph(const std::vector<Shape>& input_shapes) const {
  GraphPtr graph = partial_graph(input_shapes);
  if (graph->misfit.empty() || std::ranges::equal(info().inputs, input_shapes, is_stated)) {
    return graph;
  }
  throw Error(graph->misfit);
}

GraphPtr Network::partial_graph(const std::vector<Shape>& input_shapes) const {
  return graphs_.get(input_shapes, [&] {
    auto graph = std::make_shared<const Graph>(lower(input_shapes));
    if (graph->layers.empty() && !graph->misfit.empty()) throw Error(graph->misfit);
    return graph;
  });
}

Graph Network::lower(const std::vector<Shape>& input_shapes) const {
  const std::vector<InputSpec>& inputs = info().inputs;
  // The number of items given to an input whose first extent is stated so.
  const auto items_in = [&](size_t i, int64_t stated) {
    const bool has_batch =
        i < inputs.size() && !inputs[i].shape.empty() && !input_shapes[i].empty();
    return has_batch && inputs[i].shape[0] == stated ? input_shapes[i][0] : 1;
  };
  const auto most_items = [&](int64_t stated) {
    int64_t most = 1;
    for (size_t i = 0; i < input_shapes.size(); ++i) most = std::max(most, items_in(i, stated));
    return most;
  };
  const bool is_for_one = most_items(1) > 1;
  const int64_t items = most_items(is_for_one ? 1 : -1);
  std::vector<Shape> single = input_shapes;
  std::vector<bool> batched(single.size());
  for (size_t i = 0; i < single.size() && items > 1; ++i) {
    batched[i] = items_in(i, 1) == items || items_in(i, -1) == items;
    if (batched[i]) single[i][0] = 1;
  }
  if (!is_for_one) {
    Graph whole = source_->lower(input_shapes, stand_ins_);
    if (items == 1 || whole.misfit.empty()) return whole;
    // A file may call its batch open, and still have a 1 written into its shapes.
    const Graph one = source_->lower(single, stand_ins_);
    return one.misfit.empty() ? for_each_item(one, batched, items) : std::move(whole);
  }
  return for_each_item(source_->lower(single, stand_ins_), batched, items);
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

std::vector<Shape> input_shapes_of(const Graph& graph) {
  std::vector<Shape> shapes;
  shapes.reserve(graph.inputs.size());
  for (const NamedView& input : graph.inputs) shapes.push_back(graph.shape(input.view));
  return shapes;
}

}  // namespace cnnscope
