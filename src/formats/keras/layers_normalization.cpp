#include "core/shape.h"
#include "formats/common_layers.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

/// The learned scale and offset that follow a normalisation.
struct ScaleAndOffset {
  explicit ScaleAndOffset(Setup& layer)
      : gamma(layer.weight_if("scale", "gamma")), beta(layer.weight_if("center", "beta")) {}

  Expr operator()(Expr x, Call& call, const Axes& axes) const {
    if (gamma >= 0) x = x * call.weight_along(gamma, x, axes);
    return beta >= 0 ? x + call.weight_along(beta, x, axes) : x;
  }

  int gamma;
  int beta;
};

Forward read_batch_normalization(Setup& layer) {
  layer.ignore("momentum synchronized fused renorm_clipping renorm_momentum");
  Shape axis = layer.integers("axis", Shape{-1});
  // Virtual batches are a second axis, which the saved numbers count.
  const bool has_virtual_batches = layer.given("virtual_batch_size");
  for (int64_t& number : axis) number -= has_virtual_batches && number > 0 ? 1 : 0;
  const float epsilon = layer.number("epsilon", 1e-3F);
  // Keras 1's mode 2 uses the batch's own statistics at inference too.
  const int64_t mode = layer.integer("mode", 0);
  if (mode != 0 && mode != 2) layer.reject("mode");
  const ScaleAndOffset learned(layer);
  const int mean = layer.weight("moving_mean", WeightRole::moving_mean, false);
  const int variance = layer.weight("moving_variance", WeightRole::moving_variance, false);
  if (layer.flag("renorm", false)) {
    for (const char* name : {"moving_stddev", "renorm_mean", "renorm_stddev"}) {
      layer.weight(name, WeightRole::other, false);
    }
  }
  const bool frozen = !layer.flag("trainable", true);
  return [=](const Expr& x, Call& call) {
    const Axes axes = sorted_axes(axis, x.rank());
    // Keras 3.0 to 3.15 override a call's training=True at inference.
    if (mode == 2 || (call.training && !frozen && !call.is_before_keras3(16))) {
      if (has_virtual_batches) call.reject("training");
      return learned(build::standardize(x, other_axes(axes, x.rank()), epsilon), call, axes);
    }
    const auto along = [&](int slot, float otherwise) {
      return slot < 0 ? call.scalar(otherwise) : call.weight_along(slot, x, axes);
    };
    Expr y = build::batch_normalization(x, along(mean, 0), along(variance, 1),
                                        along(learned.gamma, 1), along(learned.beta, 0), epsilon);
    if (y.view.channel_axis < 0 && axes.size() == 1) y.view.channel_axis = axes[0];
    return y;
  };
}

Forward read_layer_normalization(Setup& layer) {
  const Shape axis = layer.integers("axis", Shape{-1});
  const float epsilon = layer.number("epsilon", 1e-3F);
  if (layer.flag("rms_scaling", false)) {
    layer.ignore("center scale");
    return [=, gamma = layer.weight("gamma")](const Expr& x, Call& call) {
      // Despite its name, this divides by the standard deviation.
      const Axes axes = sorted_axes(axis, x.rank());
      const Expr centred = x - build::reduce(ReduceOp::mean, x, axes, true);
      const Expr variance = build::reduce(ReduceOp::mean, centred * centred, axes, true);
      return x / raised(variance + epsilon, 0.5F) * call.weight_along(gamma, x, axes);
    };
  }
  return [=, learned = ScaleAndOffset(layer)](const Expr& x, Call& call) {
    const Axes axes = sorted_axes(axis, x.rank());
    return learned(build::standardize(x, axes, epsilon), call, axes);
  };
}

Forward read_group_normalization(Setup& layer) {
  const int64_t wanted = layer.integer("groups", 32);
  if (wanted < 1 && wanted != -1) layer.reject("groups");
  const int64_t axis = layer.integer("axis", -1);
  const float epsilon = layer.number("epsilon", 1e-3F);
  return [=, learned = ScaleAndOffset(layer)](const Expr& x, Call& call) {
    const int channel_axis = normalized_axis(axis, x.rank());
    const Expr last = build::move_axis(x, channel_axis, -1);
    const int64_t channels = last.extent(-1);
    const int64_t groups = wanted == -1 ? channels : wanted;
    if (groups == 0 || channels % groups != 0) {
      fail("cannot divide {} channels into {} groups", channels, groups);
    }
    const Expr grouped = build::reshape(last, {last.extent(0), -1, groups, channels / groups});
    const Expr y = build::reshape(build::standardize(grouped, {1, 3}, epsilon), last.shape());
    Expr result = learned(build::move_axis(y, -1, channel_axis), call, {channel_axis});
    result.view.channel_axis = channel_axis;
    return result;
  };
}

Forward read_rms_normalization(Setup& layer) {
  const Shape axis = layer.integers("axis", Shape{-1});
  const float epsilon = layer.number("epsilon", 1e-6F);
  return [=, scale = layer.weight("scale")](const Expr& x, Call& call) {
    const Axes axes = sorted_axes(axis, x.rank());
    // Keras broadcasts the scale against the last axes, whichever it normalises.
    return rms_normalized(x, axes, epsilon) * call.weight(scale, permuted(x.shape(), axes));
  };
}

Forward read_unit_normalization(Setup& layer) {
  const Shape axis = layer.integers("axis", Shape{-1});
  const float floor = layer.dialect.major < 3 ? 1e-12F : 1e-24F;
  return [=](const Expr& x, Call&) { return l2_normalize(x, sorted_axes(axis, x.rank()), floor); };
}

/// Training has already normalised the saved kernel.
Forward read_spectral_normalization(Setup& layer) {
  layer.ignore("power_iterations");
  Forward inner = layer.inner_layer("layer");
  layer.slot(layer.weight("vector_u", WeightRole::other, false)).copies_before = 1;
  return inner;
}

/// From keras.applications' ConvNeXt.
Forward read_layer_scale(Setup& layer) {
  layer.ignore("init_values");
  const int64_t channels = layer.positive("projection_dim");
  return [=, gamma = layer.weight("gamma")](const Expr& x, Call& call) {
    return x * call.weight(gamma, {channels});
  };
}

}  // namespace

std::span<const LayerRow> normalization_layers() {
  static constexpr LayerRow kRows[] = {
      {"BatchNormalization", "axis momentum epsilon center scale", read_batch_normalization},
      {"LayerNormalization", "axis epsilon center scale", read_layer_normalization},
      {"GroupNormalization", "groups axis epsilon center scale", read_group_normalization},
      {"RMSNormalization", "axis epsilon", read_rms_normalization},
      {"UnitNormalization", "axis", read_unit_normalization},
      {"SpectralNormalization", "layer power_iterations", read_spectral_normalization},
      {"LayerScale", "init_values projection_dim", read_layer_scale},
  };
  return kRows;
}

}  // namespace cnnscope::keras
