#include "core/shape.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

float epsilon_of(const Call& call) { return call.number("epsilon", 1e-5F); }

Expr mean_over(const Expr& x, const Axes& axes) { return reduced(ReduceOp::mean, x, axes, true); }

Expr variance_over(const Expr& x, const Axes& axes) {
  return mean_over(raised(x - mean_over(x, axes), 2), axes);
}

Results batch_normalization(Call& call) {
  const Expr x = call.input(0);
  const auto statistic = [&](size_t i, WeightRole role) {
    // With spatial=0, in opsets before 9, there is one for each position too.
    const Expr values = call.input(i, role);
    return values.rank() > 1 && !call.flag("spatial", true) ? values : per_channel(values, x);
  };
  const Expr scale = statistic(1, WeightRole::other);
  const Expr offset = statistic(2, WeightRole::other);
  const Expr mean = statistic(3, WeightRole::moving_mean);
  const Expr variance = statistic(4, WeightRole::moving_variance);
  if (!call.flag("training_mode")) {
    return build::batch_normalization(x, mean, variance, scale, offset, epsilon_of(call));
  }
  Axes axes = axes_from(2, x.rank());
  axes.insert(axes.begin(), 0);
  const float momentum = call.number("momentum", 0.9F);
  const auto updated = [&](const Expr& moving, const Expr& current) {
    return build::reshape(moving * momentum + current * (1 - momentum), {-1});
  };
  return {build::standardize(x, axes, epsilon_of(call)) * scale + offset,
          updated(mean, mean_over(x, axes)), updated(variance, variance_over(x, axes))};
}

Expr scaled_by_channel(Call& call, const Expr& x) {
  const Expr product = x * per_channel(call.input(1), x);
  return product + per_channel(call.input(2), x);
}

Results instance_normalization(Call& call) {
  const Expr x = call.input(0);
  return scaled_by_channel(call, build::standardize(x, axes_from(2, x.rank()), epsilon_of(call)));
}

Results group_normalization(Call& call) {
  const Expr x = call.input(0);
  const int64_t groups = call.attribute<int64_t>("num_groups");
  const Expr y = standardized_groups(x, groups, epsilon_of(call));
  // Opset 18 has a scale for each group, and later ones for each channel.
  if (call.setting(1).expr.shape() == Shape{groups})
    return build::reshape(scaled_by_channel(call, y), x.shape());
  return scaled_by_channel(call, build::reshape(y, x.shape()));
}

Results layer_normalization(Call& call) {
  const Expr x = call.input(0);
  const Axes axes = axes_from(call.axis(-1, x.rank()), x.rank());
  Expr y = build::standardize(x, axes, epsilon_of(call)) * call.input(1);
  if (call.has_input(2)) y = y + call.input(2);
  if (call.output_count() == 1) return y;
  return {y, mean_over(x, axes), 1 / raised(variance_over(x, axes) + epsilon_of(call), 0.5F)};
}

Results rms_normalization(Call& call) {
  const Expr x = call.input(0);
  const Axes axes = axes_from(call.axis(-1, x.rank()), x.rank());
  return rms_normalized(x, axes, epsilon_of(call)) * call.input(1);
}

Results mean_variance_normalization(Call& call) {
  const Expr x = call.input(0);
  Axes axes = distinct_axes(call.attribute("axes", Integers{0, 2, 3}), x.rank());
  if (axes.empty()) axes = identity_order(x.rank());
  return (x - mean_over(x, axes)) /
         (raised(variance_over(x, axes), 0.5F) + call.number("epsilon", 1e-9F));
}

Results lp_normalization(Call& call) {
  const Expr x = call.input(0);
  const auto p = static_cast<float>(call.integer("p", 2));
  const Expr norm = norm_over(x, p, {call.axis(-1, x.rank())}, true);
  return build::binary(BinaryOp::keep_if, x / norm, norm);
}

Results local_response_normalization(Call& call) {
  const Expr x = call.input(0);
  return local_response_norm(x, 1, call.attribute<int64_t>("size"), call.number("alpha", 1e-4F),
                             call.number("beta", 0.75F), call.number("bias", 1));
}

/// From early Core ML and Caffe converters, which put it first.
Results image_scaler(Call& call) {
  const Expr x = call.input(0) * call.number("scale", 1);
  const Floats bias = call.attribute("bias", Floats());
  if (bias.empty()) return x;
  return x + per_channel(build::constant(call.graph, Tensor({std::ssize(bias)}, bias)), x);
}

constexpr Operator kNormalizationOperators[] = {
    {"BatchNormalization", batch_normalization, "epsilon is_test momentum spatial training_mode"},
    {"GroupNormalization", group_normalization, "epsilon num_groups stash_type"},
    {"ImageScaler", image_scaler, "bias scale"},
    {"InstanceNormalization", instance_normalization, "epsilon"},
    {"LRN", local_response_normalization, "alpha beta bias size"},
    {"LayerNormalization", layer_normalization, "axis epsilon stash_type"},
    {"LpNormalization", lp_normalization, "axis p"},
    {"MeanVarianceNormalization", mean_variance_normalization, "axes epsilon"},
    {"RMSNormalization", rms_normalization, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", rms_normalization, "axis epsilon stash_type"},
};

}  // namespace

std::span<const Operator> normalization_operators() { return kNormalizationOperators; }

}  // namespace cnnscope::onnx
