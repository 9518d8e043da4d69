#include <limits>

#include "core/shape.h"
#include "formats/common_layers.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

constexpr float kNoLimit = std::numeric_limits<float>::infinity();

/// Softmax over one axis or several. An empty list means all.
Expr softmax_over(const Expr& x, const Shape& axis, bool logarithm = false) {
  if (axis.size() == 1)
    return logarithm ? build::log_softmax(x, axis[0]) : build::softmax(x, axis[0]);
  const Axes axes = axis.empty() ? identity_order(x.rank()) : sorted_axes(axis, x.rank());
  const Expr shifted = x - build::reduce(ReduceOp::maximum, x, axes, true);
  const Expr powers = build::unary(shifted, {UnaryOp::exp});
  const Expr total = build::reduce(ReduceOp::sum, powers, axes, true);
  return logarithm ? shifted - build::unary(total, {UnaryOp::log}) : powers / total;
}

/// An axis of None means all of them in Keras 3, and the last in TensorFlow.
Shape softmax_axes(Config& config, const Dialect& dialect) {
  return config.integers("axis", dialect.major >= 3 && config.has("axis") ? Shape{} : Shape{-1});
}

/// The threshold that makes the shares sum to 1 is the largest of (sum of the top k - 1) / k. Each
/// value in turn stands for the k-th largest, so nothing needs sorting.
Expr sparsemax(const Expr& input, Call& call) {
  const int64_t axis = call.integer("axis", -1);
  const Expr x = build::move_axis(input, axis, -1);
  const Expr row = expand_dims(x, -2);
  const Expr among_top = build::binary(BinaryOp::less_equal, expand_dims(x, -1), row);
  const auto total = [&](const Expr& y) {
    return build::reduce(ReduceOp::sum, y, {x.rank()}, false);
  };
  const Expr candidates = (total(among_top * row) - 1) / total(among_top);
  const Expr threshold = build::reduce(ReduceOp::maximum, candidates, {x.rank() - 1}, true);
  return build::move_axis(build::relu(x - threshold), -1, axis);
}

Forward read_relu(Config& config) {
  const float top = config.number("max_value", kNoLimit);
  const float slope = config.number("negative_slope", 0);
  const float threshold = config.number("threshold", 0);
  return [=](const Expr& x, Call&) {
    if (threshold == 0 && slope == 0) return clamped(x, 0, top);
    if (threshold == 0 && top == kNoLimit) return build::unary(x, {UnaryOp::leaky_relu, slope});
    Expr y = zero_unless(x, above(x, threshold));
    if (top != kNoLimit) y = clamped(y, 0, top);
    return slope == 0 ? y : y + clamped(x - threshold, -kNoLimit, 0) * slope;
  };
}

Forward read_activation(Setup& layer) { return layer.activation(); }

Forward read_leaky_relu(Setup& layer) {
  const float slope = layer.number(layer.given("alpha") ? "alpha" : "negative_slope", 0.3F);
  return [=](const Expr& x, Call&) { return build::unary(x, {UnaryOp::leaky_relu, slope}); };
}

Forward read_elu(Setup& layer) {
  const float alpha = layer.number("alpha", 1);
  return [=](const Expr& x, Call&) { return build::unary(x, {UnaryOp::elu, alpha, 1}); };
}

Forward read_thresholded_relu(Setup& layer) {
  const float theta = layer.number("theta", 1);
  return [=](const Expr& x, Call&) { return zero_unless(x, above(x, theta)); };
}

Forward read_prelu(Setup& layer) {
  const Shape shared = layer.integers("shared_axes", Shape{});
  return [=, alpha = layer.weight("alpha")](const Expr& x, Call& call) {
    Axes own = other_axes(sorted_axes(shared, x.rank()), x.rank());
    std::erase(own, 0);
    return build::binary(BinaryOp::prelu, x, call.weight_along(alpha, x, own));
  };
}

Forward read_softmax(Setup& layer) {
  layer.ignore("robust_masking");
  return [axis = softmax_axes(layer, layer.dialect)](const Expr& x, Call&) {
    return softmax_over(x, axis);
  };
}

}  // namespace

std::span<const LayerRow> activation_layers() {
  static constexpr LayerRow kRows[] = {
      {"Activation", "activation", read_activation},
      {"ReLU", "max_value negative_slope threshold", [](Setup& layer) { return read_relu(layer); }},
      {"LeakyReLU", "negative_slope|alpha", read_leaky_relu},
      {"ELU", "alpha", read_elu},
      {"ThresholdedReLU", "theta", read_thresholded_relu},
      {"PReLU", "alpha_initializer alpha_regularizer alpha_constraint shared_axes", read_prelu},
      {"Softmax", "axis", read_softmax},
  };
  return kRows;
}

std::span<const OperationRow> activation_operations() {
  using build::unary;
  static constexpr OperationRow kRows[] = {
      {"linear tf.identity tf.stop_gradient StopGradient Copy raw.Identity raw.StopGradient",
       "x|input|variable", [](const Expr& x, Call&) { return x; }},
      {"relu Relu ReLU tf.nn.relu raw.Relu", "x|features negative_slope max_value threshold",
       [](const Expr& x, Call& call) { return read_relu(call)(x, call); }},
      {"relu6 Relu6 tf.nn.relu6 raw.Relu6", "x|features",
       [](const Expr& x, Call&) { return clamped(x, 0, 6); }},
      {"leaky_relu LeakyRelu tf.nn.leaky_relu raw.LeakyRelu", "x|features alpha|negative_slope",
       [](const Expr& x, Call& call) {
         return unary(x, {UnaryOp::leaky_relu, call.number("alpha", 0.2F)});
       }},
      {"elu Elu tf.nn.elu raw.Elu", "x|features alpha",
       [](const Expr& x, Call& call) {
         return unary(x, {UnaryOp::elu, call.number("alpha", 1), 1});
       }},
      {"selu Selu tf.nn.selu raw.Selu", "x|features",
       [](const Expr& x, Call&) {
         return unary(x, {UnaryOp::elu, 1.67326324F, 1.05070098F});
       }},
      {"celu Celu", "x alpha",
       [](const Expr& x, Call& call) { return celu(x, call.number("alpha", 1)); }},
      {"gelu Gelu tf.nn.gelu", "x|features approximate",
       [](const Expr& x, Call& call) {
         return unary(x, {call.flag("approximate", false) ? UnaryOp::gelu_tanh : UnaryOp::gelu});
       }},
      {"silu swish Silu tf.nn.silu tf.nn.swish", "x|features beta",
       [](const Expr& x, Call& call) { return swish(x, call.number("beta", 1)); }},
      {"hard_silu hard_swish HardSilu", "x", plain_function<UnaryOp::hard_swish>},
      {"mish Mish", "x", plain_function<UnaryOp::mish>},
      {"sigmoid Sigmoid tf.math.sigmoid raw.Sigmoid", "x", plain_function<UnaryOp::sigmoid>},
      {"hard_sigmoid HardSigmoid", "x",
       [](const Expr& x, Call& call) {
         return unary(x, {UnaryOp::hard_sigmoid, call.dialect.major < 3 ? 0.2F : 1 / 6.0F, 0.5F});
       }},
      {"sparse_sigmoid SparseSigmoid", "x",
       [](const Expr& x, Call&) {
         return unary(x, {UnaryOp::hard_sigmoid, 0.5F, 0.5F});
       }},
      {"log_sigmoid LogSigmoid tf.math.log_sigmoid", "x",
       [](const Expr& x, Call&) { return unary(x * -1, {UnaryOp::softplus}) * -1; }},
      {"tanh Tanh tf.math.tanh raw.Tanh", "x", plain_function<UnaryOp::tanh>},
      {"hard_tanh HardTanh", "x", [](const Expr& x, Call&) { return clamped(x, -1, 1); }},
      {"tanh_shrink TanhShrink", "x",
       [](const Expr& x, Call&) { return x - unary(x, {UnaryOp::tanh}); }},
      {"soft_shrink SoftShrink", "x threshold",
       [](const Expr& x, Call& call) {
         const float threshold = call.number("threshold", 0.5F);
         return x - clamped(x, -threshold, threshold);
       }},
      {"hard_shrink HardShrink", "x threshold",
       [](const Expr& x, Call& call) {
         return zero_unless(x, above(unary(x, {UnaryOp::abs}), call.number("threshold", 0.5F)));
       }},
      {"Threshold", "x threshold|threshold_value default_value|value",
       [](const Expr& x, Call& call) {
         return build::where(above(x, call.number("threshold")), x, call.tensor("default_value"));
       }},
      {"softplus Softplus tf.math.softplus raw.Softplus", "x|features",
       plain_function<UnaryOp::softplus>},
      {"squareplus Squareplus", "x b",
       [](const Expr& x, Call& call) {
         return (x + unary(x * x + call.number("b", 4), {UnaryOp::sqrt})) * 0.5F;
       }},
      {"sparse_plus SparsePlus", "x",
       [](const Expr& x, Call&) {
         const Expr ramp = clamped(x + 1, 0, 2);
         return ramp * ramp * 0.25F + build::relu(x - 1);
       }},
      {"softsign Softsign tf.nn.softsign tf.math.softsign raw.Softsign", "x|features",
       [](const Expr& x, Call&) { return softsign(x); }},
      {"exponential Exp tf.math.exp raw.Exp", "x", plain_function<UnaryOp::exp>},
      {"softmax Softmax tf.nn.softmax raw.Softmax", "x|logits axis|dim",
       [](const Expr& x, Call& call) { return softmax_over(x, softmax_axes(call, call.dialect)); }},
      {"log_softmax LogSoftmax tf.nn.log_softmax raw.LogSoftmax", "x|logits axis|dim",
       [](const Expr& x, Call& call) {
         return softmax_over(x, softmax_axes(call, call.dialect), true);
       }},
      {"sparsemax Sparsemax", "x axis", sparsemax},
      {"glu Glu", "x axis",
       [](const Expr& x, Call& call) { return gated_linear_unit(x, call.integer("axis", -1)); }},
  };
  return kRows;
}

}  // namespace cnnscope::keras
