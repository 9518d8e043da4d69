#include <algorithm>
#include <limits>

#include "core/shape.h"
#include "core/text.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

Results relu(Call& call) { return build::relu(call.input(0)); }

Results leaky_relu(Call& call) {
  return build::unary(call.input(0), {UnaryOp::leaky_relu, call.number("alpha", 0.01F)});
}

Results prelu(Call& call) {
  const Expr x = call.input(0);
  Expr slope = call.input(1);
  if (call.opset < 7 && element_count(slope.shape()) > 1) slope = per_channel(slope, x);
  return build::binary(BinaryOp::prelu, x, slope);
}

Results elu(Call& call) {
  return build::unary(call.input(0), {UnaryOp::elu, call.number("alpha", 1)});
}

Results selu(Call& call) {
  return build::unary(call.input(0), {UnaryOp::elu, call.number("alpha", 1.67326319F),
                                      call.number("gamma", 1.05070102F)});
}

Results celu(Call& call) { return build::celu(call.input(0), call.number("alpha", 1)); }

Results gelu(Call& call) {
  const auto op =
      call.choice<UnaryOp>("approximate", {{"none", UnaryOp::gelu}, {"tanh", UnaryOp::gelu_tanh}});
  return build::unary(call.input(0), {op});
}

Results hard_sigmoid(Call& call) {
  return build::unary(call.input(0), {UnaryOp::hard_sigmoid, call.number("alpha", 0.2F),
                                      call.number("beta", 0.5F)});
}

Results swish(Call& call) { return build::swish(call.input(0), call.number("alpha", 1)); }

Results softsign(Call& call) { return build::softsign(call.input(0)); }

Results thresholded_relu(Call& call) {
  const Expr x = call.input(0);
  return zero_unless(x, above(x, call.number("alpha", 1)));
}

Results affine(Call& call) {
  return call.input(0) * call.number("alpha", 1) + call.number("beta", 0);
}

template <UnaryOp op>
Results scaled_function(Call& call) {
  return build::unary(call.input(0) * call.attribute<float>("beta"), {op}) *
         call.attribute<float>("alpha");
}

Results shrink(Call& call) {
  const Expr x = call.input(0);
  const Expr shrunk = x - build::unary(x, {UnaryOp::sign}) * call.number("bias", 0);
  return zero_unless(shrunk, above(build::unary(x, {UnaryOp::abs}), call.number("lambd", 0.5F)));
}

Results clip(Call& call) {
  Expr x = call.input(0);
  const auto is_computed = [&](size_t i) {
    return call.has_input(i) && !call.setting(i).expr.is_constant();
  };
  if (is_computed(1) || is_computed(2) || call.setting(0).is_shape_like()) {
    Value y = call.setting(0);
    if (call.has_input(1)) y = combined(BinaryOp::maximum, y, call.setting(1));
    return call.has_input(2) ? combined(BinaryOp::minimum, y, call.setting(2)) : y;
  }
  constexpr float kEndless = std::numeric_limits<float>::infinity();
  const float low = call.has_input(1) ? call.scalar_input(1) : call.number("min", -kEndless);
  const float high = call.has_input(2) ? call.scalar_input(2) : call.number("max", kEndless);
  return clamped(x, low, high);
}

Expr hardmax(const Expr& x, int64_t axis) {
  const Expr best = build::reduce(ReduceOp::argmax, x, {static_cast<int>(axis)}, true);
  return build::binary(BinaryOp::equal, best, positions_along(x, static_cast<int>(axis)));
}

/// Before opset 13, these work on all axes from `axis` on, taken as one.
template <Expr (*function)(const Expr&, int64_t)>
Results across_axis(Call& call) {
  const Expr x = call.input(0);
  const Shape shape = x.shape();
  const int axis = call.axis(call.opset < 13 && x.rank() > 1 ? 1 : -1, x.rank());
  if (element_count(shape) == 0) return x;
  if (call.opset >= 13 || element_count(shape, axis + 1, x.rank()) == 1) return function(x, axis);
  return build::reshape(function(build::reshape(x, {element_count(shape, 0, axis), -1}), 1), shape);
}

constexpr Operator kActivationOperators[] = {
    {"Affine", affine, "alpha beta"},
    {"Celu", celu, "alpha"},
    {"Clip", clip, "min max"},
    {"Elu", elu, "alpha"},
    {"Gelu", gelu, "approximate"},
    {"HardSigmoid", hard_sigmoid, "alpha beta"},
    {"HardSwish", plain<UnaryOp::hard_swish>},
    {"Hardmax", across_axis<hardmax>, "axis"},
    {"LeakyRelu", leaky_relu, "alpha"},
    {"LogSoftmax", across_axis<build::log_softmax>, "axis"},
    {"Mish", plain<UnaryOp::mish>},
    {"PRelu", prelu},
    {"ParametricSoftplus", scaled_function<UnaryOp::softplus>, "alpha beta"},
    {"Relu", relu},
    {"ScaledTanh", scaled_function<UnaryOp::tanh>, "alpha beta"},
    {"Selu", selu, "alpha gamma"},
    {"Shrink", shrink, "bias lambd"},
    {"Sigmoid", plain<UnaryOp::sigmoid>},
    {"Softmax", across_axis<build::softmax>, "axis"},
    {"Softplus", plain<UnaryOp::softplus>},
    {"Softsign", softsign},
    {"Swish", swish, "alpha"},
    {"Tanh", plain<UnaryOp::tanh>},
    {"ThresholdedRelu", thresholded_relu, "alpha"},
};

const Operator& activation_named(std::string_view name) {
  const auto* row = std::ranges::find(kActivationOperators, name, &Operator::name);
  if (row == std::end(kActivationOperators) ||
      is_one_of(name, "Gelu Hardmax LogSoftmax PRelu Softmax")) {
    fail<Unsupported>("has the activation '{}', which is not supported", name);
  }
  return *row;
}

}  // namespace

std::span<const Operator> activation_operators() { return kActivationOperators; }

std::vector<std::string_view> activation_parameters(std::string_view name) {
  return words(activation_named(name).attributes);
}

Expr activated(const Expr& x, std::string_view name, const Floats& parameters) {
  const std::vector<std::string_view> names = activation_parameters(name);
  if (parameters.size() > names.size()) check_length(name, parameters.size(), names.size());
  NodeProto node;
  for (size_t i = 0; i < parameters.size(); ++i) {
    node.attributes.push_back({.name = names[i], .value = parameters[i]});
  }
  const Value value(x, ElementType::float32);
  const Value* const inputs[] = {&value};
  Call call(*x.graph, node, inputs, 0);
  return activation_named(name).lower(call)[0].expr;
}

}  // namespace cnnscope::onnx
