#include "graph/kinds.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/pointwise.h"
#include "graph/quantization.h"
#include "ops/indexing.h"
#include "ops/pooling.h"
#include "ops/reduction.h"
#include "ops/resample.h"

namespace cnnscope {
namespace {

template <class Kind>
const Kind* primitive_as(const Node& node) {
  return dynamic_cast<const Kind*>(node.primitive.get());
}

/// Where `end` is only the logarithm of a probability, or the same one quantised: that probability.
std::optional<ValueId> probability_behind(const Graph& graph, ValueId end, bool& logarithmic) {
  constexpr std::array kPoints = {0.1F, 0.5F, 0.9F};
  for (const Pointwise& reading : pointwise_readings(graph, end)) {
    const std::vector<float> y = reading.at(graph, kPoints);
    const auto same = [](float x, float value) { return std::abs(value - x) < 0.01F; };
    const auto logarithm = [&](float x, float value) { return same(x, std::exp(value)); };
    const bool is_logarithm = std::ranges::equal(kPoints, y, logarithm);
    logarithmic |= is_logarithm;
    if (is_logarithm || std::ranges::equal(kPoints, y, same)) return reading.start;
  }
  return {};
}

}  // namespace

const prim::Convolution::Parameters* convolution_of(const Node& node) {
  const auto* convolution = primitive_as<prim::Convolution>(node);
  return convolution ? &convolution->parameters() : nullptr;
}

bool has_weight_kernel(const Graph& graph, ValueId id) {
  return convolution_of(graph[id]) && graph[graph[id].inputs[1]].constant;
}

Tensor kernel_of(const Graph& graph, ValueId convolution) {
  const Node& node = graph[convolution];
  return transposed(graph[node.inputs[1]].constant->tensor(), convolution_of(node)->kernel_order);
}

std::optional<ValueId> kernel_user(const Graph& graph, const Layer& layer) {
  for (ValueId id = layer.first_node; id < layer.end_node; ++id) {
    if (has_weight_kernel(graph, id)) return id;
  }
  return {};
}

const Weight* weight_with_role(const Layer& layer, WeightRole role) {
  const auto found = std::ranges::find(layer.weights, role, &Weight::role);
  return found == layer.weights.end() ? nullptr : &*found;
}

const UnaryFunction* unary_function(const Node& node, std::optional<UnaryOp> op) {
  const auto* unary = primitive_as<prim::Unary>(node);
  return unary && (!op || unary->function().op == op) ? &unary->function() : nullptr;
}

std::optional<BinaryOp> binary_op(const Node& node) {
  const auto* binary = primitive_as<prim::Binary>(node);
  return binary ? std::optional(binary->op()) : std::nullopt;
}

const prim::Pad* padding_of(const Node& node) { return primitive_as<prim::Pad>(node); }
bool is_reshape(const Node& node) { return is_any_of<prim::Reshape>(node); }
bool only_rearranges(const Node& node) { return is_any_of<prim::Reshape, prim::Transpose>(node); }
bool is_resampling(const Node& node) { return is_any_of<prim::Resample>(node); }
bool picks_by_index(const Node& node) { return is_any_of<prim::Gather>(node); }
bool is_max_pool(const Node& node) { return is_any_of<prim::MaxPool>(node); }
bool is_softmax(const Node& node) { return is_any_of<prim::Softmax>(node); }
bool is_cast(const Node& node) { return is_any_of<prim::Cast>(node); }
bool is_join(const Node& node) { return is_any_of<prim::Concatenate>(node); }
bool is_matrix_product(const Node& node) { return is_any_of<prim::MatMul>(node); }
bool is_input(const Node& node) { return !node.primitive && !node.constant; }
bool is_standardization(const Node& node) { return is_any_of<prim::Standardize>(node); }

bool same_kind(const Node& a, const Node& b) {
  if (a.primitive && b.primitive) return a.primitive->name() == b.primitive->name();
  return !a.primitive && !b.primitive && is_input(a) == is_input(b);
}

bool moves_values(const Node& node) {
  return only_rearranges(node) || is_any_of<prim::Slice, prim::Pad, prim::Resample>(node);
}

bool passes_scaling(const Node& node) {
  return moves_values(node) || is_any_of<prim::Broadcast, prim::Concatenate, prim::MaxPool>(node);
}

bool is_argmax(const Node& node) {
  const auto* reduce = primitive_as<prim::Reduce>(node);
  return reduce && reduce->op() == ReduceOp::argmax;
}

FinalActivation final_activation(const Graph& graph, ValueId value) {
  using enum FinalActivation::Kind;
  std::vector<ValueId> moves;
  bool logarithmic = false;
  for (std::optional<ValueId> id = value; id;) {
    const Node& node = graph[*id];
    if (const auto* last = primitive_as<prim::Softmax>(node)) {
      return {softmax, node.inputs[0], moves, logarithmic || last->is_logarithmic()};
    }
    for (const Pointwise& reading : pointwise_readings(graph, *id)) {
      if (reading.is_sigmoid(graph)) return {sigmoid, reading.start, moves, logarithmic};
    }
    if (moves_values(node)) moves.insert(moves.begin(), *id);
    id = moves_values(node) ? node.inputs[0] : probability_behind(graph, *id, logarithmic);
  }
  return {none, value};
}

ValueId unquantized(const Graph& graph, ValueId value) {
  // A scale that boxes and scores share is too coarse for the trial below.
  if (const auto source = rounded_source(graph, value)) return unquantized(graph, *source);
  constexpr std::array kPoints = {0.2F, 0.5F, 0.9F};
  const auto near = [](float x, float y) { return std::abs(x - y) < 0.15F; };
  const auto rounds = [&](ValueId id) { return is_quantization_rounding(graph[id]); };
  for (const Pointwise& reading : pointwise_readings(graph, value)) {
    if (std::ranges::any_of(reading.nodes, rounds) &&
        std::ranges::equal(kPoints, reading.at(graph, kPoints), near)) {
      return unquantized(graph, reading.start);
    }
  }
  return value;
}

ValueId unscaled(const Graph& graph, ValueId value) {
  for (;;) {
    const Node& node = graph[value = unquantized(graph, value)];
    const std::optional<BinaryOp> op = binary_op(node);
    if (op != BinaryOp::add && op != BinaryOp::multiply && op != BinaryOp::keep_if) return value;
    const int whole =
        graph[node.inputs[0]].shape == node.shape && !graph[node.inputs[0]].constant ? 0 : 1;
    const Node& other = graph[node.inputs[1 - whole]];
    const int64_t count = element_count(other.shape);
    if (count > 1 && (!other.constant || count != std::ranges::max(other.shape))) return value;
    if (!graph[node.inputs[whole]].primitive) return value;
    value = node.inputs[whole];
  }
}

bool ends_in_features(const Graph& graph, ValueId value) {
  for (;;) {
    if (rectifier_input(graph, value)) return true;
    const Node& node = graph[value = unscaled(graph, value)];
    // Division by a computed value is how a vector gets a length of 1.
    if (rectifier_input(graph, value) || is_standardization(node) ||
        unary_function(node, UnaryOp::tanh) ||
        (binary_op(node) == BinaryOp::divide && !graph[node.inputs[1]].constant)) {
      return true;
    }
    if (!moves_values(node) && !is_any_of<prim::Reduce, prim::MaxPool>(node)) return false;
    value = node.inputs[0];
  }
}

PrimitivePtr primitive_for_crop(const Graph& graph, const Node& node, const Shape& operand) {
  const Shape& whole = graph[node.inputs[0]].shape;
  if (const prim::Pad* pad = padding_of(node)) {
    if (pad->lattice().steps != Shape(whole.size(), 1)) return nullptr;
    Shape shape = node.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] -= whole[axis] - operand[axis];
    return std::make_shared<prim::Pad>(pad->lattice(), shape, pad->value());
  }
  const auto* convolution = convolution_of(node);
  const bool slides = is_any_of<prim::MaxPool>(node) ||
                      (convolution && !convolution->transposed && graph[node.inputs[1]].constant);
  // Any other transposition could swap rows and columns.
  const bool puts_channels_last =
      is_any_of<prim::Transpose>(node) && !graph[node.inputs[0]].primitive &&
      node.shape.size() == 4 && node.shape.back() != whole.back() && node.shape.back() == whole[1];
  const bool joins_channels =
      is_any_of<prim::Concatenate>(node) && node.shape.back() != whole.back();
  const bool keeps_places =
      is_any_of<prim::Unary, prim::Binary>(node) || puts_channels_last || joins_channels;
  return slides || keeps_places ? node.primitive : nullptr;
}

}  // namespace cnnscope
