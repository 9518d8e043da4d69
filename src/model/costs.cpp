#include "model/costs.h"

#include <unordered_map>

#include "core/error.h"
#include "core/shape.h"
#include "graph/kinds.h"

namespace cnnscope {
namespace {

void add_macs(int64_t& total, int64_t more) {
  if (__builtin_add_overflow(total, more, &total)) {
    fail("there are too many multiply-adds to count. Use a smaller input");
  }
}

/// The channels that a layer's convolution is given, before a depth multiplier repeats them.
int64_t channels_into(const Graph& graph, const Layer& layer, const Node& convolution) {
  const ValueId source = convolution.inputs[0];
  const bool repeated = source >= layer.first_node && is_resampling(graph[source]);
  return graph[repeated ? graph[source].inputs[0] : source].shape.back();
}

std::optional<Saving> saving_of(const Graph& graph, const Layer& layer, int64_t macs) {
  Saving saving;
  double reach = 1;
  double weights = 0;
  int64_t inputs = 0;
  bool dilated = false;
  for (ValueId id = layer.first_node; id < layer.end_node; ++id) {
    const Node& node = graph[id];
    const auto* convolution = convolution_of(node);
    if (!convolution || convolution->window.empty()) continue;
    const Window& window = convolution->window;
    const int64_t groups = convolution->groups;
    if (weights > 0) {
      saving.kind = "separable";
    } else {
      inputs = channels_into(graph, layer, node);
      if (groups > 1 && inputs > 1) saving.kind = groups >= inputs ? "depthwise" : "grouped";
    }
    for (const WindowAxis& axis : window) {
      reach *= axis.span();
      dilated |= axis.span() > axis.size;
    }
    weights += element_count(graph[node.inputs[1]].shape);
    saving.standard_params = reach * inputs * node.shape.back();
  }
  if (dilated) saving.kind = saving.kind.empty() ? "dilated" : "dilated " + saving.kind;
  if (saving.kind.empty()) return {};
  saving.factor = saving.standard_params / weights;
  saving.standard_macs = saving.standard_params * (macs / weights);
  return saving;
}

}  // namespace

Summary count_costs(const Graph& graph) {
  Summary summary;
  std::unordered_map<const Constant*, std::string_view> counted_at;
  const auto count_weights = [&](const auto& layer, LayerSummary& row) {
    for (const Weight& weight : layer.weights) {
      if (!weight.values) continue;
      const auto [place, is_new] = counted_at.emplace(weight.values.get(), layer.name);
      if (!is_new) {
        if (place->second != layer.name) row.shares_weights_with = place->second;
        continue;
      }
      const int64_t count = element_count(weight.values->shape());
      row.params += count;
      summary.params += count;
      if (weight.trainable) summary.trainable_params += count;
    }
  };

  for (const Layer& layer : graph.layers) {
    LayerSummary row{layer.name, layer.type, graph.shape(layer.view)};
    count_weights(layer, row);
    for (ValueId id = layer.first_node; id < layer.end_node; ++id) {
      if (!graph[id].primitive) continue;
      add_macs(row.macs, graph[id].primitive->multiply_adds(graph.site(id)));
    }
    row.activation_bytes = element_count(row.shape) * int64_t{sizeof(float)};
    row.saving = saving_of(graph, layer, row.macs);
    add_macs(summary.macs, row.macs);
    summary.activation_bytes += row.activation_bytes;
    summary.layers.push_back(std::move(row));
  }
  for (const SkippedLayer& layer : graph.skipped) {
    LayerSummary unlisted;
    count_weights(layer, unlisted);
  }
  summary.layer_count = std::ssize(summary.layers);
  return summary;
}

}  // namespace cnnscope
