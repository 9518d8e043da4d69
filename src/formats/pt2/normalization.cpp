#include <limits>

#include "core/shape.h"
#include "formats/common_layers.h"
#include "formats/pt2/operators.h"

namespace cnnscope::pt2 {
namespace {

float epsilon_of(Call& call) { return call.real("eps", 1e-5); }

Expr scaled_and_shifted(Call& call, Expr y, bool by_channel) {
  const auto weight = [&](const char* name) {
    return by_channel ? per_channel(call.tensor(name), y) : call.tensor(name);
  };
  if (call.has("weight")) y = y * weight("weight");
  return call.has("bias") ? y + weight("bias") : y;
}

/// Instance normalisation differs only in that each item has statistics of its own.
Results batch_norm(Call& call) {
  const Expr x = call.self();
  const bool by_item = call.node.name == "instance_norm";
  if (call.flag(by_item ? "use_input_stats" : "training")) {
    call.ignore("running_var");
    if (call.has("running_mean")) {
      call.warning = "uses its input's statistics, as in training. Export the model after eval()";
    }
    Axes axes = axes_from(2, x.rank());
    if (!by_item) axes.insert(axes.begin(), 0);
    return scaled_and_shifted(call, build::standardize(x, axes, epsilon_of(call)), true);
  }
  const auto statistic = [&](const char* name, WeightRole role,
                             std::optional<float> fallback = {}) {
    return fallback && !call.has(name) ? build::scalar(call.graph, *fallback)
                                       : per_channel(call.tensor(name, role), x);
  };
  const Expr scale = statistic("weight", WeightRole::other, 1);
  const Expr offset = statistic("bias", WeightRole::other, 0);
  const Expr mean = statistic("running_mean", WeightRole::moving_mean);
  const Expr variance = statistic("running_var", WeightRole::moving_variance);
  return build::batch_normalization(x, mean, variance, scale, offset, epsilon_of(call));
}

Results group_norm(Call& call) {
  call.ignore("N C HxW");
  const Expr x = call.self();
  const Expr y =
      standardized_groups(x, call.integer(call.which("num_groups group")), epsilon_of(call));
  return scaled_and_shifted(call, build::reshape(y, x.shape()), true);
}

Axes normalized_axes(Call& call, const Expr& x) {
  return axes_from(normalized_axis(-rank_of(call.integers("normalized_shape")), x.rank()),
                   x.rank());
}

Results layer_norm(Call& call) {
  const Expr x = call.self();
  return scaled_and_shifted(call, build::standardize(x, normalized_axes(call, x), epsilon_of(call)),
                            false);
}

Results rms_norm(Call& call) {
  const Expr x = call.self();
  const float epsilon = call.real("eps", std::numeric_limits<float>::epsilon());
  return scaled_and_shifted(call, rms_normalized(x, normalized_axes(call, x), epsilon), false);
}

Results weight_norm(Call& call) {
  const Expr direction = call.tensor("v");
  const Axes axes = call.integer("dim", 0) == -1
                        ? identity_order(direction.rank())
                        : other_axes({call.axis(direction.rank(), 0)}, direction.rank());
  return direction * (call.tensor("g") / norm_over(direction, 2, axes, true));
}

Results cosine_similarity(Call& call) {
  const Expr first = call.tensor("x1");
  const Expr second = call.tensor("x2");
  const Shape shape = broadcast_shapes(first.shape(), second.shape());
  const Axes axes = {call.axis(rank_of(shape), 1)};
  const float least = call.real("eps", 1e-8);
  const auto unit = [&](const Expr& x) {
    return l2_normalize(build::broadcast_to(x, shape), axes, least * least);
  };
  return reduced(ReduceOp::sum, unit(first) * unit(second), axes, false);
}

constexpr Operator kNormalizationOperators[] = {
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional "
     "_native_batch_norm_legit_no_training _batch_norm_no_update instance_norm",
     batch_norm},
    {"cosine_similarity", cosine_similarity},
    {"group_norm native_group_norm", group_norm},
    {"layer_norm native_layer_norm", layer_norm},
    {"rms_norm _fused_rms_norm", rms_norm},
    {"_weight_norm _weight_norm_interface", weight_norm},
};

}  // namespace

std::span<const Operator> normalization_operators() { return kNormalizationOperators; }

}  // namespace cnnscope::pt2
