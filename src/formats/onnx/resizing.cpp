#include <algorithm>
#include <cmath>

#include "core/input_limits.h"
#include "core/shape.h"
#include "formats/onnx/operators.h"
#include "graph/quantization.h"

namespace cnnscope::onnx {
namespace {

Floats optional_floats(const Call& call, size_t i) {
  if (!call.has_input(i)) return {};
  const Tensor values = call.setting(i).known();
  return {values.values().begin(), values.values().end()};
}

Filter resize_filter(const Call& call) {
  using enum Filter;
  return call.choice<Filter>(
      "mode", {{"nearest", nearest}, {"linear", linear}, {"bilinear", linear}, {"cubic", cubic}});
}

int64_t resized_extent(double extent) {
  if (!(extent >= 1 && extent <= limits::kSpatialExtent)) {
    fail("cannot resize an axis to {:g}: the range is 1 to {}", extent, limits::kSpatialExtent);
  }
  return static_cast<int64_t>(extent);
}

std::vector<ResizeAxis> by_scales(const Expr& x, const Axes& axes, const Floats& scales) {
  check_length("scales", scales.size(), axes.size());
  std::vector<ResizeAxis> targets;
  for (size_t i = 0; i < axes.size(); ++i) {
    // In float32, as ONNX Runtime does it: 10 x 0.7 is 7.
    const float extent = static_cast<float>(x.extent(axes[i])) * scales[i];
    targets.push_back({axes[i], resized_extent(extent), scales[i]});
  }
  return targets;
}

std::vector<ResizeAxis> by_sizes(const Call& call, const Expr& x, const Axes& axes) {
  Integers sizes = call.setting(3).integers();
  check_length("sizes", sizes.size(), axes.size());
  std::vector<ResizeAxis> targets;
  std::vector<double> scales;
  for (size_t i = 0; i < axes.size(); ++i) {
    targets.push_back({axes[i], resized_extent(static_cast<double>(sizes[i]))});
    scales.push_back(static_cast<double>(sizes[i]) / static_cast<double>(x.extent(axes[i])));
  }
  const int fit = call.choice<int>("keep_aspect_ratio_policy",
                                   {{"stretch", 0}, {"not_larger", -1}, {"not_smaller", 1}});
  for (ResizeAxis& target : targets) {
    if (fit == 0) break;
    target.scale = fit < 0 ? std::ranges::min(scales) : std::ranges::max(scales);
    target.extent =
        resized_extent(std::round(target.scale * static_cast<double>(x.extent(target.axis))));
  }
  return targets;
}

void drop_unchanged(std::vector<ResizeAxis>& targets, const Expr& x) {
  std::erase_if(targets, [&](const ResizeAxis& target) {
    return target.extent == x.extent(target.axis) && (target.scale == 0 || target.scale == 1) &&
           target.crop_begin == 0 && target.crop_end == 1;
  });
}

Expr resized(const Call& call, const Expr& x, std::span<const ResizeAxis> targets,
             ResizeMethod method) {
  method.float32_nearest = true;
  if (targets.empty()) return x;
  const Expr y = build::resize(x, targets, method);
  const bool blends_integers = call.setting(0).is_integer() && method.filter != Filter::nearest;
  if (!blends_integers) return y;
  // ONNX does not say how these round, and ONNX Runtime rounds and clips after each axis.
  if (method.antialias)
    fail<Unsupported>("resizes integers with antialias, which is not supported");
  const ElementTraits traits = traits_of(call.setting(0).type);
  // As ONNX Runtime does.
  if (method.filter == Filter::linear) return build::truncate_straight_through(y);
  return build::quantize(y, build::scalar(call.graph, 1), {}, static_cast<float>(traits.lowest()),
                         static_cast<float>(traits.highest()));
}

Results upsample(Call& call) {
  const Expr x = call.input(0);
  auto targets =
      by_scales(x, identity_order(x.rank()), call.attribute("scales", optional_floats(call, 1)));
  drop_unchanged(targets, x);
  ResizeMethod method{resize_filter(call), Coordinates::asymmetric, Rounding::floor};
  if (method.filter != Filter::nearest) return resized(call, x, targets, method);
  // Along an axis that shrinks, ONNX Runtime rounds up.
  const auto shrinking = std::partition(targets.begin(), targets.end(),
                                        [](const ResizeAxis& target) { return target.scale >= 1; });
  const Expr grown = resized(call, x, {targets.begin(), shrinking}, method);
  method.rounding = Rounding::ceil;
  return resized(call, grown, {shrinking, targets.end()}, method);
}

ResizeMethod resize_method(const Call& call) {
  using enum Coordinates;
  using enum Rounding;
  return {resize_filter(call),
          call.choice<Coordinates>("coordinate_transformation_mode",
                                   {{"half_pixel", half_pixel},
                                    {"half_pixel_symmetric", half_pixel_symmetric},
                                    {"pytorch_half_pixel", pytorch_half_pixel},
                                    {"align_corners", align_corners},
                                    {"asymmetric", asymmetric},
                                    {"tf_half_pixel_for_nn", tf_half_pixel_for_nn},
                                    {"tf_crop_and_resize", tf_crop_and_resize}}),
          call.choice<Rounding>("nearest_mode", {{"round_prefer_floor", round_prefer_floor},
                                                 {"round_prefer_ceil", round_prefer_ceil},
                                                 {"floor", floor},
                                                 {"ceil", ceil}}),
          call.number("cubic_coeff_a", -0.75F),
          call.flag("exclude_outside"),
          call.flag("antialias")};
}

Results resize(Call& call) {
  if (call.opset < 11) return upsample(call);
  const Expr x = call.input(0);
  const ResizeMethod method = resize_method(call);
  const Axes axes = call.has("axes") ? distinct_axes(call.attribute<Integers>("axes"), x.rank())
                                     : identity_order(x.rank());
  const Floats scales = optional_floats(call, 2);
  auto targets = scales.empty() ? by_sizes(call, x, axes) : by_scales(x, axes, scales);
  const bool crops = method.coordinates == Coordinates::tf_crop_and_resize;
  if (crops) {
    const Floats region = optional_floats(call, 1);
    check_length("roi", region.size(), 2 * axes.size());
    if (!std::ranges::all_of(region, [](float edge) { return std::isfinite(edge); }))
      fail("roi is not finite");
    for (size_t i = 0; i < axes.size(); ++i) {
      targets[i].crop_begin = region[i];
      targets[i].crop_end = region[axes.size() + i];
    }
  }
  drop_unchanged(targets, x);
  const Expr y = resized(call, x, targets, method);
  const float outside = call.number("extrapolation_value", 0);
  if (!crops || outside == 0) return y;
  Shape resized_axes(x.rank(), 1);
  for (const ResizeAxis& target : targets) resized_axes[target.axis] = x.extent(target.axis);
  const Expr inside = resized(call, filled(call.graph, resized_axes, 1), targets, method);
  return build::where(inside, y, build::scalar(call.graph, outside));
}

Results pad(Call& call) {
  const Expr x = call.input(0);
  const Integers amounts = call.list("pads", 1).value_or(Integers());
  const Axes axes = call.has_input(3) ? distinct_axes(call.setting(3).integers(), x.rank())
                                      : identity_order(x.rank());
  check_length("pads", amounts.size(), 2 * axes.size());
  for (const int64_t amount : amounts) {
    if (amount < -limits::kSpatialExtent || amount > limits::kSpatialExtent) {
      fail("padding of {} is past the limit of {}", amount, limits::kSpatialExtent);
    }
  }
  build::Padding padding(x.rank());
  for (size_t i = 0; i < axes.size(); ++i)
    padding[axes[i]] = {amounts[i], amounts[axes.size() + i]};
  const auto mode = call.choice<std::optional<PadMode>>("mode", {{"constant", std::nullopt},
                                                                 {"reflect", PadMode::reflect},
                                                                 {"edge", PadMode::edge},
                                                                 {"wrap", PadMode::wrap}});
  if (mode) return build::pad(x, padding, *mode);
  if (!call.has_input(2)) return build::pad(x, padding, call.number("value", 0));
  if (call.setting(2).expr.is_constant()) return build::pad(x, padding, call.scalar_input(2));
  const Expr inside = build::pad(filled(call.graph, x.shape(), 1), padding);
  return build::where(inside, build::pad(x, padding), call.setting(2).floats());
}

Results center_crop_pad(Call& call) {
  const Expr x = call.input(0);
  const Integers sizes = call.setting(1).integers();
  const Axes axes = call.has("axes") ? distinct_axes(call.attribute<Integers>("axes"), x.rank())
                                     : identity_order(x.rank());
  check_length("shape", sizes.size(), axes.size());
  element_count(sizes);
  build::Padding padding(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t change = sizes[i] - x.extent(axes[i]);
    padding[axes[i]] = {change / 2, change - change / 2};
  }
  return build::pad(x, padding);
}

constexpr Operator kResizingOperators[] = {
    {"CenterCropPad", center_crop_pad, "axes"},
    {"Pad", pad, "mode pads value"},
    {"Resize", resize,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", upsample, "mode scales"},
};

}  // namespace

std::span<const Operator> resizing_operators() { return kResizingOperators; }

}  // namespace cnnscope::onnx
