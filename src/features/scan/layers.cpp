#include "features/scan/layers.h"

#include <functional>
#include <optional>
#include <set>

#include "graph/gradient.h"
#include "graph/kinds.h"
#include "graph/pointwise.h"

namespace cnnscope {

std::vector<bool> scannable_layers(const Feed& feed) {
  const Graph& graph = *feed.graph;
  const int input = feed.main_input().number;
  std::vector<bool> depends = dependents_of(graph, graph.inputs[input].view.value);
  for (int other = 0; other < std::ssize(graph.inputs); ++other) {
    if (other == input) continue;
    const std::vector<bool> mixed = dependents_of(graph, graph.inputs[other].view.value);
    for (ValueId id = 0; id < graph.size(); ++id) depends[id] = depends[id] && !mixed[id];
  }
  std::vector<bool> scannable;
  for (const Layer& layer : graph.layers) {
    const Node& node = graph[layer.view.value];
    const Layout layout = feed.layout(layer.view);
    // A first axis of windows, heads or frames holds no map of the picture.
    const bool is_folded = !layout.is_placed() && !layout.axes.empty() && layout.axes[0] == 0 &&
                           layout.extents[0] != 1;
    scannable.push_back(depends[layer.view.value] && node.type == DType::float32 &&
                        element_count(node.shape) > 0 && !is_folded);
  }
  return scannable;
}

std::vector<int> activation_layers(const Graph& graph, const std::vector<bool>& scannable) {
  std::set<ValueId> rectified;
  const std::function<bool(const Layer&)> tests[] = {
      [&](const Layer& layer) {
        // Quantising a rectifier's result gives a rectifier of the same value again.
        const std::optional<ValueId> start = rectifier_input(graph, layer.view.value);
        const bool is_plain = start && graph[layer.view.value].inputs == std::vector{*start};
        return start && (rectified.insert(*start).second || is_plain);
      },
      [&](const Layer& layer) {
        const Node& node = graph[layer.view.value];
        return unary_function(node, UnaryOp::tanh) || unary_function(node, UnaryOp::sigmoid);
      },
      [](const Layer& layer) { return weight_with_role(layer, WeightRole::kernel) != nullptr; },
      [](const Layer&) { return true; },
  };
  std::vector<int> chosen;
  for (const auto& test : tests) {
    // Dropout and nested models name a value again.
    std::set<ValueId> named;
    for (int i = 0; i < std::ssize(graph.layers); ++i) {
      const Layer& layer = graph.layers[i];
      if (scannable[i] && named.insert(layer.view.value).second && test(layer)) chosen.push_back(i);
    }
    // A final sigmoid alone says nothing of the layers before it.
    const bool only_output = chosen.size() == 1 && &test == &tests[1];
    if (!chosen.empty() && !only_output) break;
    chosen.clear();
  }
  return chosen;
}

std::vector<NormalizedValue> normalized_values(const Feed& feed, const std::vector<int>& layers,
                                               const std::vector<bool>& scannable) {
  const Graph& graph = *feed.graph;
  std::vector<bool> needed(graph.size());
  for (const int layer : layers) needed[graph.layers[layer].view.value] = true;
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    if (!needed[id]) continue;
    for (const ValueId input : graph[id].inputs) needed[input] = true;
  }
  std::vector<NormalizedValue> found;
  for (size_t i = 0; i < graph.layers.size(); ++i) {
    const Layer& layer = graph.layers[i];
    const Weight* mean = weight_with_role(layer, WeightRole::moving_mean);
    const Weight* variance = weight_with_role(layer, WeightRole::moving_variance);
    if (!mean || !variance || !scannable[i] || !needed[layer.view.value]) continue;
    // Back along the arithmetic with constants that the layer was lowered to.
    View input = layer.view;
    while (input.value >= layer.first_node && binary_op(graph[input.value])) {
      const std::vector<ValueId>& operands = graph[input.value].inputs;
      input.value = operands[graph[operands[0]].constant ? 1 : 0];
    }
    const int64_t channels = feed.layout(layer.view).channels;
    const bool uses_own_batch =
        input.value >= layer.first_node && is_standardization(graph[input.value]);
    if (input.value == layer.view.value || uses_own_batch ||
        graph[input.value].shape != graph[layer.view.value].shape ||
        element_count(mean->values->shape()) != channels ||
        element_count(variance->values->shape()) != channels) {
      continue;
    }
    found.push_back({&layer, input, mean->values->tensor(), variance->values->tensor()});
  }
  return found;
}

}  // namespace cnnscope
