#include "graph/quantization.h"

#include <limits>

#include "core/shape.h"
#include "graph/kinds.h"
#include "graph/layout.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"

namespace cnnscope {
namespace {

std::optional<float> single_constant(const Node& node) {
  if (!node.constant || element_count(node.shape) != 1) return {};
  return node.constant->tensor().data()[0];
}

}  // namespace

bool is_quantization_rounding(const Node& node) {
  const auto* unary = dynamic_cast<const prim::Unary*>(node.primitive.get());
  return unary && unary->slope() == prim::Slope::one;
}

bool is_sum(const Node& node) {
  return binary_op(node) == BinaryOp::add || is_any_of<prim::Convolution>(node);
}

std::optional<ValueId> rounded_source(const Graph& graph, ValueId id) {
  constexpr int kMostNodesBetween = 5;
  if (binary_op(graph[id]) != BinaryOp::multiply) return {};
  const ValueId scale = graph[id].inputs[1];
  bool rounds = false;
  for (int i = 0; i <= kMostNodesBetween && graph[scale].constant; ++i) {
    const Node& node = graph[id = graph[id].inputs[0]];
    if (rounds && binary_op(node) == BinaryOp::divide && node.inputs[1] == scale)
      return node.inputs[0];
    if (!unary_function(node) && !(binary_op(node) && graph[node.inputs[1]].constant)) break;
    rounds |= is_quantization_rounding(node);
  }
  return {};
}

std::optional<Quantizer> quantizer_at(const Graph& graph, ValueId id) {
  const UnaryFunction* clamp = unary_function(graph[id], UnaryOp::clamp);
  if (!clamp) return {};
  const Node& sum = graph[graph[id].inputs[0]];
  const bool has_zero = binary_op(sum) == BinaryOp::add;
  const Node& rounding = has_zero ? graph[sum.inputs[0]] : sum;
  if (!is_quantization_rounding(rounding)) return {};
  const Node& ratio = graph[rounding.inputs[0]];
  if (binary_op(ratio) != BinaryOp::divide) return {};

  Quantizer quantizer{ratio.inputs[0], clamp->a, clamp->b};
  const std::optional<float> scale = single_constant(graph[ratio.inputs[1]]);
  const std::optional<float> zero = has_zero ? single_constant(graph[sum.inputs[1]]) : 0.F;
  if (scale && zero) quantizer.codes = {*scale, *zero};
  quantizer.rectifies = zero == clamp->a && is_sum(graph[quantizer.source]);
  return quantizer;
}

namespace build {

Expr round_straight_through(const Expr& x, UnaryOp rounding) {
  return node_like<prim::Unary>(x, {x.view.value}, UnaryFunction{rounding}, prim::Slope::one);
}

Expr truncate_straight_through(const Expr& x) {
  return round_straight_through(x - unary(x, {UnaryOp::sign}) * 0.4999F);
}

Expr stop_gradient(const Expr& x) {
  constexpr float kAny = std::numeric_limits<float>::infinity();
  return node_like<prim::Unary>(x, {x.view.value}, UnaryFunction{UnaryOp::clamp, -kAny, kAny},
                                prim::Slope::zero);
}

Expr quantize(const Expr& x, const Expr& scale, const std::optional<Expr>& zero, float lowest,
              float highest, UnaryOp rounding) {
  const Expr steps = round_straight_through(x / scale, rounding);
  return unary(zero ? steps + *zero : steps, {UnaryOp::clamp, lowest, highest});
}

}  // namespace build
}  // namespace cnnscope
