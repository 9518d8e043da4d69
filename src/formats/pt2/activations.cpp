#include <limits>

#include "formats/common_layers.h"
#include "formats/pt2/operators.h"

namespace cnnscope::pt2 {
namespace {

Results clamp(Call& call) {
  constexpr float kEndless = std::numeric_limits<float>::infinity();
  Expr x = call.self();
  if (!call.is_tensor("min") && !call.is_tensor("max")) {
    return clamped(x, call.real("min", -kEndless), call.real("max", kEndless));
  }
  if (call.has("min")) x = build::binary(BinaryOp::maximum, x, call.tensor("min"));
  return call.has("max") ? build::binary(BinaryOp::minimum, x, call.tensor("max")) : x;
}

Results relu(Call& call) { return build::relu(call.self()); }

Results relu6(Call& call) { return clamped(call.self(), 0, 6); }

Results hardtanh(Call& call) {
  return clamped(call.self(), call.real("min_val", -1), call.real("max_val", 1));
}

Results leaky_relu(Call& call) {
  return build::unary(call.self(), {UnaryOp::leaky_relu, call.real("negative_slope", 0.01)});
}

Results rrelu(Call& call) {
  if (call.flag("training"))
    fail<Unsupported>("draws random slopes. Export the model after eval()");
  call.ignore("noise");
  const float slope = (call.real("lower", 1.0 / 8) + call.real("upper", 1.0 / 3)) / 2;
  return build::unary(call.self(), {UnaryOp::leaky_relu, slope});
}

Results prelu(Call& call) {
  const Expr x = call.self();
  Expr slope = call.tensor("weight");
  if (slope.rank() == 1 && x.rank() > 1) slope = build::along_axis(slope, 1, x.rank());
  return build::binary(BinaryOp::prelu, x, slope);
}

Results elu(Call& call) {
  const float inner = call.real("input_scale", 1);
  const UnaryFunction function{UnaryOp::elu, call.real("alpha", 1), call.real("scale", 1)};
  const Expr x = call.self();
  if (inner == 1) return build::unary(x, function);
  return build::unary(build::unary(x, {UnaryOp::leaky_relu, inner}), function);
}

Results selu(Call& call) {
  return build::unary(call.self(), {UnaryOp::elu, 1.67326319F, 1.05070102F});
}

Results celu(Call& call) { return build::celu(call.self(), call.real("alpha", 1)); }

Results gelu(Call& call) {
  const bool approximates = call.choice("approximate", "none tanh") == 1;
  return build::unary(call.self(), {approximates ? UnaryOp::gelu_tanh : UnaryOp::gelu});
}

Results hardsigmoid(Call& call) {
  return build::unary(call.self(), {UnaryOp::hard_sigmoid, 1.F / 6, 0.5F});
}

Results softplus(Call& call) {
  const float beta = call.real("beta", 1);
  const float linear_from = call.real("threshold", 20);
  const Expr x = call.self();
  const Expr y = beta == 1 ? build::unary(x, {UnaryOp::softplus})
                           : build::unary(x * beta, {UnaryOp::softplus}) / beta;
  // From 20 on, the two agree in float32.
  return linear_from >= 20 ? y : build::where(above(x * beta, linear_from), x, y);
}

Results log_sigmoid(Call& call) { return build::unary(call.self() * -1, {UnaryOp::softplus}) * -1; }

Results threshold(Call& call) {
  const Expr x = call.self();
  return build::where(above(x, call.real("threshold")), x, call.tensor("value"));
}

Results hardshrink(Call& call) {
  const Expr x = call.self();
  return zero_unless(x, above(build::unary(x, {UnaryOp::abs}), call.real("lambd", 0.5)));
}

Results softshrink(Call& call) {
  const float width = call.real("lambd", 0.5);
  return call.self() - clamped(call.self(), -width, width);
}

Results glu(Call& call) { return gated_linear_unit(call.self(), call.integer("dim", -1)); }

Results logit(Call& call) {
  const Expr x =
      call.has("eps") ? clamped(call.self(), call.real("eps"), 1 - call.real("eps")) : call.self();
  return build::unary(x / (1 - x), {UnaryOp::log});
}

template <Expr (*function)(const Expr&, int64_t)>
Results across_axis(Call& call) {
  return function(call.self(), call.integer("dim"));
}

constexpr Operator kActivationOperators[] = {
    {"celu", celu},
    {"clamp clip clamp_min clamp_max", clamp},
    {"elu", elu},
    {"gelu", gelu},
    {"glu", glu},
    {"hardshrink", hardshrink},
    {"hardsigmoid", hardsigmoid},
    {"hardswish", plain<UnaryOp::hard_swish>},
    {"hardtanh", hardtanh},
    {"leaky_relu", leaky_relu},
    {"log_sigmoid log_sigmoid_forward", log_sigmoid},
    {"log_softmax _log_softmax", across_axis<build::log_softmax>},
    {"logit", logit},
    {"mish", plain<UnaryOp::mish>},
    {"prelu _prelu_kernel", prelu},
    {"relu", relu},
    {"relu6", relu6},
    {"rrelu rrelu_with_noise rrelu_with_noise_functional", rrelu},
    {"selu", selu},
    {"sigmoid special_expit", plain<UnaryOp::sigmoid>},
    {"silu", plain<UnaryOp::swish>},
    {"softmax _softmax", across_axis<build::softmax>},
    {"softplus", softplus},
    {"softshrink", softshrink},
    {"tanh", plain<UnaryOp::tanh>},
    {"threshold", threshold},
};

}  // namespace

std::span<const Operator> activation_operators() { return kActivationOperators; }

}  // namespace cnnscope::pt2
