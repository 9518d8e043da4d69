#include <set>

#include "cnnscope/explain.h"
#include "core/error.h"
#include "core/shape.h"
#include "graph/kinds.h"
#include "model/job.h"

namespace cnnscope {
namespace {

bool follows_a_convolution(const Graph& graph, ValueId id) {
  std::set<ValueId, std::greater<>> open(graph[id].inputs.begin(), graph[id].inputs.end());
  while (!open.empty()) {
    const Node& earlier = graph[open.extract(open.begin()).value()];
    if (convolution_of(earlier)) return true;
    open.insert(earlier.inputs.begin(), earlier.inputs.end());
  }
  return false;
}

/// An adjoint's kernel is (spatial..., out / groups, in). This gives (spatial..., in / groups,
/// out).
Tensor by_output(const Tensor& kernel, int64_t groups) {
  Shape shape = kernel.shape();
  const int64_t outputs = shape.end()[-2];
  const int64_t inputs = shape.back() / groups;
  shape.end()[-2] = inputs;
  shape.back() = groups * outputs;
  const Shape split = {element_count(shape, 0, rank_of(shape) - 2), outputs, groups, inputs};
  return transposed(kernel.reshaped(split), {0, 3, 2, 1}).reshaped(shape);
}

/// The order of colours is left for the caller to fill in.
Filters find_filters(const Graph& graph, const Layer& layer) {
  const std::optional<ValueId> id = kernel_user(graph, layer);
  if (!id) {
    fail<UsageError>("layer '{}' ({}) has no kernel. Choose a convolution or a dense layer",
                     layer.name, layer.type);
  }
  const prim::Convolution::Parameters& p = *convolution_of(graph[*id]);
  Tensor kernel = kernel_of(graph, *id);
  if (p.transposed) kernel = by_output(kernel, p.groups);
  const bool in_colour = p.window.size() == 2 && p.groups == 1 && kernel.shape()[2] == 3 &&
                         !follows_a_convolution(graph, *id);
  // A copy, which outlives the model and any change to its file.
  return {layer.name, {kernel.shape(), kernel.values()}, in_colour};
}

const Layer& first_with_kernel(const Graph& graph) {
  for (const Layer& layer : graph.layers) {
    if (kernel_user(graph, layer)) return layer;
  }
  fail("no layer has a kernel");
}

}  // namespace

Filters filters(const Model& model, const std::string& layer) {
  const Feed feed(model, {});
  const Graph& graph = *feed.graph;
  const Layer* named = layer.empty() ? nullptr : &feed.layer(layer);
  Filters found = within(
      feed.name(), [&] { return find_filters(graph, named ? *named : first_with_kernel(graph)); });
  found.bgr = found.in_colour && feed.preprocessing().bgr;
  return found;
}

std::optional<Filters> filters(const Job& job, int layer) {
  if (!has_filters(job, layer)) return {};
  const Graph& graph = *feed_of(job).graph;
  Filters found = find_filters(graph, graph.layers.at(layer));
  found.bgr = found.in_colour && job.preprocessing().bgr;
  return found;
}

bool has_filters(const Job& job, int layer) {
  const Graph& graph = *feed_of(job).graph;
  return kernel_user(graph, graph.layers.at(layer)).has_value();
}

}  // namespace cnnscope
