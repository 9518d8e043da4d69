#include "graph/gradient.h"

#include <algorithm>
#include <limits>

#include "graph/kinds.h"
#include "graph/pointwise.h"
#include "graph/quantization.h"
#include "ops/elementwise.h"
#include "ops/pooling.h"

namespace cnnscope {
namespace {

constexpr float kUnbounded = std::numeric_limits<float>::infinity();

/// Visits the nodes between two values once, from the last to the first.
class GradientWalk final : public Backward {
 public:
  GradientWalk(Graph& graph, ValueId from, ValueId to, Rule rule)
      : graph_(graph), from_(from), to_(to), rule_(rule), states_(graph.size()) {
    const std::vector<bool> dependents = dependents_of(graph, to);
    const std::vector<bool> ancestors = ancestors_of(graph, from);
    for (ValueId id = to; id <= from; ++id) {
      states_[id].on_path = dependents[id] && ancestors[id] && graph[id].type == DType::float32;
      if (!states_[id].on_path) continue;
      for (const ValueId input : graph[id].inputs) ++states_[input].readers;
      if (unary_function(graph[id], UnaryOp::clamp)) mark_quantization(id);
    }
  }

  std::optional<ValueId> run(ValueId seed) {
    contribute(from_, seed);
    for (ValueId id = from_; id > to_; --id) {
      if (states_[id].gradient) visit(id, *states_[id].gradient);
    }
    return states_[to_].gradient;
  }

  ValueId emit(PrimitivePtr primitive, std::vector<ValueId> operands) override {
    return graph_.add(std::move(primitive), std::move(operands));
  }
  ValueId constant(Tensor value) override {
    return graph_.add_constant(Constant::of(std::move(value)));
  }

 private:
  struct State {
    bool on_path = false;
    int readers = 0;
    /// Part of a larger activation, so that no rule applies to it alone.
    bool is_inner = false;
    /// Hands its gradient on unchanged.
    bool is_transparent = false;
    std::optional<ValueId> gradient;
  };

  /// Rounding before a clamp is quantisation that a model spells out, and is passed through too.
  void mark_quantization(ValueId clamp) {
    ValueId id = graph_[clamp].inputs[0];
    if (binary_op(graph_[id]) == BinaryOp::add) id = graph_[id].inputs[0];
    if (unary_function(graph_[id], UnaryOp::round)) states_[id].is_transparent = true;
  }

  void contribute(ValueId id, ValueId gradient) {
    if (!states_[id].on_path) return;
    std::optional<ValueId>& sum = states_[id].gradient;
    sum = sum ? apply<prim::Binary>({*sum, gradient}, BinaryOp::add) : gradient;
  }

  void visit(ValueId id, ValueId gradient) {
    // A copy, because adding nodes moves them.
    const Node node = graph_[id];
    if (const std::optional<ValueId> start = rectified_value(id)) {
      gradient = apply<prim::Unary>({gradient}, UnaryFunction{UnaryOp::clamp, 0, kUnbounded});
      if (rule_ == Rule::deconvnet) return contribute(*start, gradient);
      // A clamp's own gradient is that gate already.
      if (!unary_function(node, UnaryOp::clamp)) {
        gradient = apply<prim::Gate>({gradient, *start}, 0.F, kUnbounded);
      }
    }
    if (states_[id].is_transparent) return contribute(node.inputs[0], gradient);
    if (const std::optional<Quantizer> quantizer = quantizer_at(graph_, id)) {
      // The first and last codes are in range: a picture's black and white have them.
      return contribute(node.inputs[0],
                        apply<prim::Gate>({gradient, node.inputs[0]}, quantizer->lowest - 0.5F,
                                          quantizer->highest + 0.5F));
    }
    site = graph_.site(id);
    inputs = node.inputs;
    output = id;
    incoming = gated_before_unpooling(id, gradient);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!states_[node.inputs[i]].on_path) continue;
      if (const auto part = node.primitive->gradient(*this, i)) contribute(node.inputs[i], *part);
    }
  }

  /// If the rule applies at this node, the value that it is a rectifier of.
  std::optional<ValueId> rectified_value(ValueId id) {
    if (rule_ == Rule::gradient || states_[id].is_inner) return {};
    const Node& node = graph_[id];
    const std::vector<Pointwise> readings = pointwise_readings(graph_, id);
    const auto claim = [&](const Pointwise& reading) {
      for (const ValueId inner : reading.nodes) states_[inner].is_inner = true;
    };
    for (const Pointwise& reading : readings) {
      if (!reading.is_sigmoid(graph_)) continue;
      claim(reading);
      return {};
    }
    if (is_plain_rectifier(id)) return node.inputs[0];
    // A factor near 1 that follows a rectifier is not part of it.
    const bool scales =
        binary_op(node) == BinaryOp::multiply || binary_op(node) == BinaryOp::divide;
    if (scales && !readings.empty() && is_plain_rectifier(readings[0].start)) return {};
    for (const Pointwise& reading : readings) {
      if (!starts_with_quantizer(reading) && reading.is_rectifier(graph_)) {
        claim(reading);
        return reading.start;
      }
    }
    return {};
  }

  /// Any range that starts at zero looks like a rectifier. The quantiser knows whether it is one.
  bool starts_with_quantizer(const Pointwise& reading) const {
    return std::ranges::any_of(reading.nodes, [&](ValueId id) {
      const std::optional<Quantizer> quantizer = quantizer_at(graph_, id);
      return quantizer && quantizer->source <= reading.start;
    });
  }

  bool is_plain_rectifier(ValueId id) const {
    const Node& node = graph_[id];
    if (binary_op(node) == BinaryOp::prelu) return graph_[node.inputs[0]].shape == node.shape;
    if (const auto quantizer = quantizer_at(graph_, id)) return quantizer->rectifies;
    const UnaryFunction* clamp = unary_function(node, UnaryOp::clamp);
    if (clamp) return clamp->a == 0;
    return unary_function(node, UnaryOp::leaky_relu) || unary_function(node, UnaryOp::elu);
  }

  /// Where a clamp feeds only a max pooling, its gate works as well on the pooled values, of which
  /// there are fewer.
  ValueId gated_before_unpooling(ValueId id, ValueId gradient) {
    if (rule_ == Rule::deconvnet ||
        !dynamic_cast<const prim::MaxPool*>(graph_[id].primitive.get())) {
      return gradient;
    }
    const ValueId source = graph_[id].inputs[0];
    const UnaryFunction* clamp = unary_function(graph_[source], UnaryOp::clamp);
    if (!clamp || source == to_ || states_[source].readers != 1) return gradient;
    if (quantizer_at(graph_, source)) return gradient;
    states_[source].is_transparent = true;
    return apply<prim::Gate>({gradient, id}, clamp->a, clamp->b);
  }

  Graph& graph_;
  ValueId from_;
  ValueId to_;
  Rule rule_;
  /// By node, for those that were there before.
  std::vector<State> states_;
};

}  // namespace

std::optional<Rule> rule_named(std::string_view name) {
  if (name == "gradient") return Rule::gradient;
  if (name == "deconvnet") return Rule::deconvnet;
  if (name == "guided") return Rule::guided;
  return {};
}

std::optional<ValueId> add_gradient(Graph& graph, ValueId from, ValueId seed, ValueId to,
                                    Rule rule) {
  return GradientWalk(graph, from, to, rule).run(seed);
}

std::vector<bool> dependents_of(const Graph& graph, ValueId source) {
  std::vector<bool> depends(graph.size());
  depends[source] = true;
  for (ValueId id = source + 1; id < graph.size(); ++id) {
    depends[id] = std::ranges::any_of(graph[id].inputs, [&](ValueId i) { return depends[i]; });
  }
  return depends;
}

std::vector<bool> ancestors_of(const Graph& graph, ValueId result) {
  std::vector<bool> needed(graph.size());
  needed[result] = true;
  for (ValueId id = result; id >= 0; --id) {
    if (!needed[id]) continue;
    for (const ValueId input : graph[id].inputs) needed[input] = true;
  }
  return needed;
}

}  // namespace cnnscope
