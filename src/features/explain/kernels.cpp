#include "features/explain/kernels.h"

#include "core/error.h"
#include "core/shape.h"
#include "graph/gradient.h"
#include "ops/convolution.h"

namespace cnnscope {
namespace {

const prim::Convolution* as_convolution(const Node& node) {
  return dynamic_cast<const prim::Convolution*>(node.primitive.get());
}

bool follows_a_convolution(const Graph& graph, ValueId id) {
  const std::vector<bool> before = ancestors_of(graph, id);
  for (ValueId earlier = 0; earlier < id; ++earlier) {
    if (before[earlier] && as_convolution(graph[earlier])) return true;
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

}  // namespace

std::optional<ValueId> kernel_user(const Graph& graph, const Layer& layer) {
  for (ValueId id = layer.first_node; id < layer.end_node; ++id) {
    if (as_convolution(graph[id]) && graph[graph[id].inputs[1]].constant) return id;
  }
  return {};
}

Filters find_filters(const Graph& graph, const Layer& layer) {
  const std::optional<ValueId> id = kernel_user(graph, layer);
  if (!id) {
    fail<UsageError>("layer '{}' ({}) has no kernel. Choose a convolution or a dense layer",
                     layer.name, layer.type);
  }
  const prim::Convolution::Parameters& p = as_convolution(graph[*id])->parameters();
  Tensor kernel = transposed(graph[graph[*id].inputs[1]].constant->tensor(), p.kernel_order);
  if (p.transposed) kernel = by_output(kernel, p.groups);
  const bool in_colour = p.window.size() == 2 && p.groups == 1 && kernel.shape()[2] == 3 &&
                         !follows_a_convolution(graph, *id);
  // A copy, which outlives the model and any change to its file.
  return {layer.name, {kernel.shape(), kernel.values()}, in_colour};
}

}  // namespace cnnscope
