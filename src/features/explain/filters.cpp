#include "features/explain/kernels.h"

#include "core/error.h"
#include "core/text.h"
#include "model/preprocess.h"
#include "model/state.h"

namespace cnnscope {
namespace {

Filters named_filters(const Graph& graph, const std::string& name) {
  std::vector<std::string> names;
  for (const Layer& layer : graph.layers) {
    names.push_back(layer.name);
    if (name.empty() ? kernel_user(graph, layer).has_value() : layer.name == name)
      return find_filters(graph, layer);
  }
  if (name.empty()) fail("no layer has a kernel");
  fail<UsageError>("no layer that can be computed is called '{}'{}", name, suggestion(name, names));
}

}  // namespace

Filters filters(const Model& model, const std::string& layer) {
  return within(model.path().string(), [&] {
    const Network& network = model.state().network;
    const GraphPtr graph = nominal_graph(network);
    Filters found = named_filters(*graph, layer);
    if (found.in_colour && picture_axes(network.info().inputs.at(0))) {
      found.bgr = choose_preprocessing(network.info(), *graph, 0, {}).bgr;
    }
    return found;
  });
}

std::optional<Filters> filters(const Job& job, int layer) {
  if (!has_filters(job, layer)) return {};
  const Graph& graph = *job.state().graph;
  Filters found = find_filters(graph, graph.layers.at(layer));
  found.bgr = found.in_colour && job.preprocessing().bgr;
  return found;
}

bool has_filters(const Job& job, int layer) {
  const Graph& graph = *job.state().graph;
  return kernel_user(graph, graph.layers.at(layer)).has_value();
}

}  // namespace cnnscope
