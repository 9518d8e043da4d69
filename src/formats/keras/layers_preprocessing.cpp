#include <algorithm>
#include <limits>

#include "core/shape.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

ConstantPtr numbers_in(Setup& layer, std::string_view key, std::optional<float> fallback = {}) {
  Tensor values =
      fallback && !layer.given(key) ? Tensor::filled({}, *fallback) : tensor_of(layer.get(key));
  if (!values) layer.reject(key);
  return Constant::of(std::move(values));
}

Forward read_rescaling(Setup& layer) {
  const ConstantPtr scale = numbers_in(layer, "scale");
  const ConstantPtr offset = numbers_in(layer, "offset", 0);
  return [=](const Expr& x, Call& call) {
    Expr factor = build::constant(call.graph, scale);
    // Keras 3 turns a list of scales to the channel axis by a global setting that is not saved.
    if (call.dialect.major >= 3 && factor.rank() == 1 && x.rank() == 4 &&
        x.view.channel_axis == 1 && factor.extent(0) == x.extent(1)) {
      factor = build::along_axis(factor, 1, 4);
    }
    return x * factor + build::constant(call.graph, offset);
  };
}

Forward read_normalization(Setup& layer) {
  // An axis of None, unlike one that is left out, means a single mean for all values.
  const Shape axis = layer.integers("axis", layer.has("axis") ? Shape{} : Shape{-1});
  const bool invert = layer.flag("invert", false);
  const bool adapted = !layer.given("mean") && !layer.given("variance");
  ConstantPtr stated[2];
  int slots[2] = {};
  for (int i = 0; i < 2; ++i) {
    const char* name = i == 0 ? "mean" : "variance";
    if (adapted) slots[i] = layer.weight(name, WeightRole::other, false);
    if (!adapted) stated[i] = numbers_in(layer, name);
  }
  if (adapted) layer.weight("count", WeightRole::other, false);
  return [=](const Expr& x, Call& call) {
    const Axes axes = sorted_axes(axis, x.rank());
    const auto statistic = [&](int i) {
      if (adapted) return call.weight_along(slots[i], x, axes);
      Expr values = build::constant(call.graph, stated[i]);
      if (stated[i]->tensor().size() == 1) return build::reshape(values, {});
      if (values.rank() < std::ssize(axes)) {
        values = build::broadcast_to(values, permuted(x.shape(), axes));
      }
      return spread_along(values, x, axes);
    };
    const Expr deviation =
        build::unary(build::unary(statistic(1), {UnaryOp::sqrt}),
                     {UnaryOp::clamp, 1e-7F, std::numeric_limits<float>::infinity()});
    return invert ? x * deviation + statistic(0) : (x - statistic(0)) / deviation;
  };
}

Expr centre_of(Expr x, const Shape& size) {
  for (int i = 0; i < 2; ++i) x = build::slice(x, i + 1, (x.extent(i + 1) - size[i]) / 2, size[i]);
  return x;
}

/// For each axis of x, the extent that would give it the aspect ratio of `size`.
Shape extents_in_ratio(const Expr& x, const Shape& size) {
  return {x.extent(2) * size[0] / size[1], x.extent(1) * size[1] / size[0]};
}

Expr cropped_to_ratio(const Expr& x, const Shape& size) {
  Shape kept = extents_in_ratio(x, size);
  for (int i = 0; i < 2; ++i) kept[i] = std::max<int64_t>(std::min(kept[i], x.extent(i + 1)), 1);
  return centre_of(x, kept);
}

Expr padded_to_ratio(const Expr& x, const Shape& size, float value) {
  const Shape wanted = extents_in_ratio(x, size);
  build::Padding padding(4);
  for (int i = 0; i < 2; ++i) {
    const int64_t margin = std::max<int64_t>(wanted[i] - x.extent(i + 1), 0) / 2;
    padding[i + 1] = {margin, margin};
  }
  return build::pad(x, padding, value);
}

Expr resized(const Expr& x, const Shape& size, const ResizeMethod& method) {
  const ResizeAxis axes[] = {{1, size[0]}, {2, size[1]}};
  return build::resize(x, axes, method);
}

Shape height_and_width(Setup& layer) { return {layer.positive("height"), layer.positive("width")}; }

Forward on_images(Setup& layer, std::function<Expr(const Expr&)> work) {
  layer.ignore("bounding_box_format");
  return [work = std::move(work), first = layer.channels_first()](const Expr& x, Call&) {
    return with_channels_last(x, 2, first, work);
  };
}

Forward read_resizing_layer(Setup& layer) {
  return on_images(layer, read_resizing(layer, height_and_width(layer)));
}

Expr resized_to_fill(const Expr& x, const Shape& size) {
  return resized(cropped_to_ratio(x, size), size, ResizeMethod::tensorflow("bilinear"));
}

Forward read_center_crop(Setup& layer) {
  return on_images(layer, [size = height_and_width(layer)](const Expr& x) {
    const bool fits = x.extent(1) >= size[0] && x.extent(2) >= size[1];
    return fits ? centre_of(x, size) : resized_to_fill(x, size);
  });
}

/// Keras 3.6 and 3.7 cut from the corner of the region that earlier versions resize.
Expr cut_from_corner(const Expr& input, const Shape& size) {
  const Shape region = cropped_to_ratio(input, size).shape();
  Expr x = input;
  for (int axis = 1; axis <= 2; ++axis) {
    const int64_t start = (x.extent(axis) - region[axis]) / 2;
    x = build::slice_range(x, axis, start, start + size[axis - 1]);
  }
  return resized(x, size, ResizeMethod::tensorflow("bilinear"));
}

Forward read_random_crop(Setup& layer) {
  layer.ignore("bounding_box_format");
  return [size = height_and_width(layer), first = layer.channels_first()](const Expr& input,
                                                                          Call& call) {
    return with_channels_last(input, 2, first, [&](const Expr& x) {
      if (call.dialect.major < 3 || call.is_before_keras3(6)) return resized_to_fill(x, size);
      return call.is_before_keras3(8) ? cut_from_corner(x, size) : x;
    });
  };
}

Forward unchanged() {
  return [](const Expr& x, Call&) { return x; };
}

Forward read_noise(Setup& layer) {
  layer.ignore("rate noise_shape stddev l1 l2 drop_path_rate data_format");
  return unchanged();
}

Forward read_augmentation(Setup& layer) {
  layer.ignore(
      "factor mode fill_mode fill_value interpolation value_range data_format bounding_box_format "
      "height_factor width_factor x_factor y_factor brightness_factor contrast_factor "
      "saturation_factor hue_factor addition_factor threshold_factor scale kernel_size sigma alpha "
      "num_ops num_chains chain_depth all_ops");
  return unchanged();
}

}  // namespace

std::function<Expr(const Expr&)> read_resizing(Config& config, const Shape& size) {
  const ResizeMethod method = ResizeMethod::tensorflow(
      config.choice("interpolation", {"bilinear", "nearest", "bicubic", "area", "lanczos3",
                                      "lanczos5", "gaussian", "mitchellcubic"}),
      config.flag("antialias", false));
  const bool crop = config.flag("crop_to_aspect_ratio", false);
  const bool pad = config.flag("pad_to_aspect_ratio", false);
  config.choice("fill_mode", {"constant"});
  const float fill = config.number("fill_value", 0);
  return [=](const Expr& x) {
    if (crop) return resized(cropped_to_ratio(x, size), size, method);
    return resized(pad ? padded_to_ratio(x, size, fill) : x, size, method);
  };
}

std::span<const LayerRow> preprocessing_layers() {
  static constexpr LayerRow kRows[] = {
      {"Rescaling", "scale offset", read_rescaling},
      {"Normalization", "axis mean variance invert", read_normalization},
      {"Resizing", "height width interpolation crop_to_aspect_ratio pad_to_aspect_ratio",
       read_resizing_layer},
      {"CenterCrop", "height width", read_center_crop},
      {"RandomCrop", "height width", read_random_crop},
      {"Identity", "", [](Setup&) { return unchanged(); }},
      {"Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D AlphaDropout GaussianDropout "
       "GaussianNoise ActivityRegularization StochasticDepth",
       "rate", read_noise},
      {"RandomFlip RandomRotation RandomTranslation RandomZoom RandomHeight RandomWidth "
       "RandomShear RandomPerspective RandomElasticTransform RandomBrightness RandomContrast "
       "RandomColorDegeneration RandomColorJitter RandomErasing RandomGaussianBlur RandomGrayscale "
       "RandomHue RandomInvert RandomPosterization RandomSaturation RandomSharpness RandAugment "
       "AugMix CutMix MixUp Solarization",
       "factor width_factor", read_augmentation},
  };
  return kRows;
}

}  // namespace cnnscope::keras
