#include "graph/pointwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "graph/kinds.h"
#include "graph/quantization.h"
#include "ops/elementwise.h"

namespace cnnscope {
namespace {

/// GELU's tanh form takes 9 nodes, and quantisation adds 5.
constexpr size_t kMostPointwiseNodes = 16;

bool is_pointwise(const Graph& graph, const Node& node) {
  if (!is_any_of<prim::Unary, prim::Binary>(node)) return false;
  return std::ranges::all_of(node.inputs, [&](ValueId id) {
    const Node& input = graph[id];
    return input.constant ? element_count(input.shape) == 1 : input.shape == node.shape;
  });
}

/// Quantisers drop a ReLU, and start the range at zero instead. Pixels and pooled maps get such a
/// range too, but they are not sums, and had no negative values to lose.
bool is_quantised_rectifier(const Graph& graph, const Pointwise& reading) {
  if (!is_any_of<prim::Binary, prim::Convolution>(graph[reading.start])) return false;
  const std::vector<float> y = reading.at(graph, std::array{-2.F, 0.25F, 2.F});
  return y[0] == 0 && (std::abs(y[1] - 0.25F) < 0.05F || std::abs(y[2] - 2) < 0.4F);
}

}  // namespace

std::vector<float> Pointwise::at(const Graph& graph, std::span<const float> points) const {
  std::map<ValueId, Tensor> values = {{start, Tensor({std::ssize(points)}, points)}};
  for (const ValueId id : nodes) {
    std::vector<Tensor> operands;
    for (const ValueId input : graph[id].inputs) {
      const ConstantPtr& constant = graph[input].constant;
      operands.push_back(constant ? constant->tensor().reshaped({}) : values.at(input));
    }
    values[id] = evaluate(*graph[id].primitive, operands);
  }
  const std::span<const float> result = values.at(nodes.back()).values();
  return {result.begin(), result.end()};
}

bool Pointwise::is_sigmoid(const Graph& graph) const {
  const std::vector<float> y = at(graph, std::array{-20.F, 0.F, 20.F});
  return std::abs(y[0]) < 0.02F && std::abs(y[1] - 0.5F) < 0.02F && std::abs(y[2] - 1) < 0.02F;
}

bool Pointwise::is_rectifier(const Graph& graph) const {
  // At 1 they range from hard swish's 0.67 to SELU's 1.05. Unlike tanh, none levels off by 2.
  const std::vector<float> y = at(graph, std::array{-2.F, 0.F, 1.F, 2.F});
  return y[0] > -0.8F * y[3] && y[0] < 0.01F && std::abs(y[1]) < 1e-3F && y[2] > 0.6F &&
         y[2] < 1.1F && y[3] > 1.9F * y[2] && y[3] < 2.2F;
}

std::vector<Pointwise> pointwise_readings(const Graph& graph, ValueId end) {
  std::vector<Pointwise> readings;
  std::vector<ValueId> nodes;
  for (std::set<ValueId> frontier = {end}; nodes.size() < kMostPointwiseNodes;) {
    const ValueId last = *frontier.rbegin();
    if (!is_pointwise(graph, graph[last])) break;
    frontier.erase(last);
    nodes.insert(nodes.begin(), last);
    for (const ValueId input : graph[last].inputs) {
      if (!graph[input].constant) frontier.insert(input);
    }
    if (frontier.size() == 1) readings.push_back({*frontier.begin(), nodes});
  }
  return readings;
}

std::optional<ValueId> rectifier_input(const Graph& graph, ValueId id) {
  const Node& node = graph[id];
  const UnaryFunction* clamp = unary_function(node, UnaryOp::clamp);
  if (binary_op(node) == BinaryOp::prelu || (clamp && clamp->a == 0)) return node.inputs[0];
  // The second half of an unsigned quantiser whose step is near 1 would pass for a ReLU.
  const ValueId last_start = rounded_source(graph, id).value_or(id);
  for (const Pointwise& reading : pointwise_readings(graph, id)) {
    if (reading.start > last_start) continue;
    const auto rounds = [&](ValueId step) { return is_quantization_rounding(graph[step]); };
    const bool quantises = std::ranges::any_of(reading.nodes, rounds);
    if (quantises ? is_quantised_rectifier(graph, reading) : reading.is_rectifier(graph)) {
      return reading.start;
    }
  }
  return {};
}

}  // namespace cnnscope
