#include "runtime/backward.h"

#include "runtime/network.h"

namespace cnnscope {
namespace {

/// The computed values that the way from `seed` to `result` reads but does not make: activations,
/// pooling switches and slopes.
std::vector<ValueId> read_from_outside(const Graph& graph, ValueId seed, ValueId result) {
  const std::vector<bool> seeded = dependents_of(graph, seed);
  const std::vector<bool> needed = ancestors_of(graph, result);
  std::vector<bool> is_read(graph.size());
  for (ValueId id = seed; id <= result; ++id) {
    if (!seeded[id] || !needed[id]) continue;
    for (const ValueId input : graph[id].inputs) is_read[input] = true;
  }
  std::vector<ValueId> values;
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (is_read[id] && !seeded[id] && !graph[id].constant) values.push_back(id);
  }
  return values;
}

}  // namespace

BackwardPass::BackwardPass(const Graph& model, const BackwardRequest& request) {
  const auto graph = std::make_shared<Graph>(model);
  ValueId from = request.from;
  for (const ValueId id : request.tail) from = graph->add(model[id].primitive, {from});
  const ValueId seed = graph->add_input((*graph)[from].shape);
  const std::optional<ValueId> result = add_gradient(*graph, from, seed, request.to, request.rule);
  if (result) {
    kept_ = read_from_outside(*graph, seed, *result);
    std::vector<ValueId> given = kept_;
    given.push_back(seed);
    backward_.emplace(graph, given, std::vector{*result}, PlanOptions{request.usage});
  }
  std::vector<ValueId> wanted = kept_;
  wanted.insert(wanted.end(), {from, request.to});
  forward_.emplace(graph, input_values(model), wanted, PlanOptions{request.usage});
}

BackwardPass::Trace BackwardPass::forward(std::span<const Tensor> inputs) const {
  std::vector<Tensor> values = forward_->run(inputs);
  Trace trace{values.end()[-2], values.back(), std::move(values)};
  trace.kept.resize(kept_.size());
  return trace;
}

Tensor BackwardPass::backward(const Trace& trace, const Tensor& seed) const {
  if (!backward_) return Tensor::filled(trace.to.shape(), 0);
  std::vector<Tensor> given = trace.kept;
  given.push_back(seed);
  return backward_->run(given)[0];
}

}  // namespace cnnscope
