#include "ops/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/error.h"

namespace cnnscope {
namespace {

double filter_radius(Filter filter) {
  switch (filter) {
    case Filter::cubic:
    case Filter::mitchell:
      return 2;
    case Filter::lanczos3:
      return 3;
    case Filter::lanczos5:
      return 5;
    case Filter::gaussian:
      return 1.5;
    default:
      return 1;
  }
}

double sinc(double x) {
  if (x == std::round(x)) return x == 0 ? 1 : 0;
  return std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

/// The weight at a distance `x`, which is less than the radius.
double filter_weight(const ResizeMethod& method, double x) {
  const double a = method.cubic_a;
  switch (method.filter) {
    case Filter::cubic:
      return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
    case Filter::mitchell:
      // Mitchell and Netravali's cubic with B = C = 1/3.
      return (x < 1 ? (21 * x - 36) * x * x + 16 : ((-7 * x + 36) * x - 60) * x + 32) / 18;
    case Filter::lanczos3:
    case Filter::lanczos5:
      return sinc(x) * sinc(x / filter_radius(method.filter));
    case Filter::gaussian:
      return std::exp(-2 * x * x);
    default:
      return 1 - x;
  }
}

/// Resizing along an endless axis: the edges are applied afterwards.
class Sampler {
 public:
  Sampler(const ResizeAxis& target, int64_t input, const ResizeMethod& method)
      : target_(target),
        method_(method),
        input_(static_cast<double>(input)),
        length_(target.scale != 0 ? target.scale * input_ : static_cast<double>(target.extent)),
        widening_(method.antialias ? std::max(input_ / length_, 1.0) : 1) {}

  double most_taps() const {
    if (method_.filter == Filter::area) return input_ / length_ + 2;
    return 2 * filter_radius(method_.filter) * widening_;
  }

  /// Where an output position lies in the input.
  double centre(int64_t position) const {
    const auto x = static_cast<double>(position);
    // Multiplying before dividing keeps ties exact, which rounding to the nearest depends on.
    const auto unscaled = [&](double value) { return value * input_ / length_; };
    const auto extent = static_cast<double>(target_.extent);
    switch (method_.coordinates) {
      case Coordinates::half_pixel:
        return unscaled(x + 0.5) - 0.5;
      case Coordinates::half_pixel_symmetric:
        return input_ / 2 * (1 - extent / length_) + unscaled(x + 0.5) - 0.5;
      case Coordinates::pytorch_half_pixel:
        return extent > 1 ? unscaled(x + 0.5) - 0.5 : 0;
      case Coordinates::align_corners:
        return extent > 1 ? x * (input_ - 1) / (extent - 1) : 0;
      case Coordinates::asymmetric:
        return unscaled(x);
      case Coordinates::tf_half_pixel_for_nn:
        return unscaled(x + 0.5);
      case Coordinates::tf_crop_and_resize:
        break;
    }
    const double share = extent > 1 ? x / (extent - 1) : 0.5;
    return (target_.crop_begin + share * (target_.crop_end - target_.crop_begin)) * (input_ - 1);
  }

  /// Calls use(input position, weight) for each tap. The weights are not normalised.
  template <class Use>
  void for_each_tap(int64_t position, const Use& use) const {
    if (method_.filter == Filter::area) {
      const double begin = position * input_ / length_;
      const double end = (position + 1) * input_ / length_;
      for (auto i = whole(std::floor(begin)); i < end; ++i) {
        use(i, std::min<double>(i + 1, end) - std::max<double>(i, begin));
      }
      return;
    }
    if (method_.filter == Filter::gaussian) return for_each_gaussian_tap(position, use);
    double x = centre(position);
    if (method_.filter == Filter::nearest) {
      return use(whole(rounded(method_.float32_nearest ? float32_centre(position) : x)), 1.0);
    }
    if (const int steps = method_.steps_per_pixel; steps > 0) {
      // TensorFlow's float32 rounding decides which step a position near the middle of two takes.
      const float scale = static_cast<float>(input_) / static_cast<float>(length_);
      x = std::nearbyint(double{(static_cast<float>(position) + 0.5F) * scale - 0.5F} * steps) /
          steps;
    }
    const double radius = filter_radius(method_.filter) * widening_;
    for (auto i = whole(std::floor(x - radius)) + 1; i < whole(std::ceil(x + radius)); ++i) {
      const double weight = filter_weight(method_, std::abs(i - x) / widening_);
      if (weight != 0) use(i, weight);
    }
  }

 private:
  static int64_t whole(double x) { return static_cast<int64_t>(std::clamp(x, -1e15, 1e15)); }

  /// This filter drops from 1% to nothing at its radius. TensorFlow's float32 rounding decides
  /// whether a tap exactly there counts, so the distances are computed as it computes them.
  template <class Use>
  void for_each_gaussian_tap(int64_t position, const Use& use) const {
    const float step = 1 / (static_cast<float>(length_) / static_cast<float>(input_));
    const float widening = method_.antialias ? std::max(step, 1.0F) : 1;
    const auto radius = static_cast<float>(filter_radius(Filter::gaussian));
    const float x = (static_cast<float>(position) + 0.5F) * step;
    const int64_t last = whole(std::floor(x + radius * widening - 0.5F));
    for (auto i = whole(std::ceil(x - radius * widening - 0.5F)); i <= last; ++i) {
      const float distance = std::abs((static_cast<float>(i) + 0.5F - x) * (1 / widening));
      if (distance < radius) use(i, filter_weight(method_, distance));
    }
  }

  /// The centre with ONNX Runtime's rounding errors, which decide the pixel at an exact boundary.
  double float32_centre(int64_t position) const {
    const auto scale = static_cast<float>(length_ / input_);
    const auto x = static_cast<float>(position);
    const Coordinates mode = method_.coordinates;
    auto result = static_cast<float>(centre(position));
    if (mode == Coordinates::asymmetric) {
      result = x / scale;
    } else if (mode == Coordinates::tf_half_pixel_for_nn) {
      result = (x + 0.5F) / scale;
    } else if (mode == Coordinates::half_pixel ||
               (mode == Coordinates::pytorch_half_pixel && target_.extent > 1)) {
      result = (x + 0.5F) / scale - 0.5F;
    } else if (mode == Coordinates::half_pixel_symmetric) {
      const auto input = static_cast<float>(input_);
      const float offset = input / 2 * (1 - static_cast<float>(target_.extent) / (scale * input));
      result = static_cast<float>(offset + (x + 0.5) / scale - 0.5);
    }
    const float half = std::floor(result) + 0.5F;
    return std::abs(result - half) <= 1e-6F ? half : result;
  }

  double rounded(double x) const {
    switch (method_.rounding) {
      case Rounding::round_prefer_floor:
        return std::ceil(x - 0.5);
      case Rounding::round_prefer_ceil:
        return std::floor(x + 0.5);
      case Rounding::floor:
        return std::floor(x);
      case Rounding::ceil:
        break;
    }
    return std::ceil(x);
  }

  ResizeAxis target_;
  ResizeMethod method_;
  double input_;
  /// The output's extent before it was rounded down.
  double length_;
  double widening_;
};

}  // namespace

ResizeMethod ResizeMethod::tensorflow(std::string_view name, bool antialias) {
  if (name == "nearest") {
    return {Filter::nearest, Coordinates::tf_half_pixel_for_nn, Rounding::floor};
  }
  if (name == "area") return {Filter::area};
  for (const auto& [known, filter] : {std::pair{"bilinear", Filter::linear},
                                      {"bicubic", Filter::cubic},
                                      {"lanczos3", Filter::lanczos3},
                                      {"lanczos5", Filter::lanczos5},
                                      {"gaussian", Filter::gaussian},
                                      {"mitchellcubic", Filter::mitchell}}) {
    if (name != known) continue;
    return {.filter = filter,
            .cubic_a = -0.5,
            .exclude_outside = true,
            .antialias = antialias,
            .steps_per_pixel = filter == Filter::cubic && !antialias ? 1024 : 0};
  }
  fail<UsageError>(
      "there is no resize method '{}'. Use bilinear, nearest, bicubic, area, lanczos3, lanczos5, "
      "gaussian or mitchellcubic",
      name);
}

AxisMap resize_map(const ResizeAxis& target, int64_t input_extent, const ResizeMethod& method) {
  check_mapped_extent(target.extent);
  if (input_extent < 1 || target.extent < 1) {
    fail("cannot resize an axis of {} to {}", input_extent, target.extent);
  }
  if (target.scale < 0 ||
      !std::isfinite(target.scale + target.crop_begin + target.crop_end + method.cubic_a)) {
    fail("a resize has a scale or a region that is not a usable number");
  }
  const Sampler sampler(target, input_extent, method);
  check_tap_count(target.extent, sampler.most_taps());
  const bool drops_outside = method.exclude_outside && method.filter != Filter::nearest;

  AxisMap map{target.axis, input_extent};
  std::vector<std::pair<int64_t, double>> taps;
  for (int64_t position = 0; position < target.extent; ++position) {
    taps.clear();
    double total = 0;
    const double centre = sampler.centre(position);
    if (method.coordinates != Coordinates::tf_crop_and_resize ||
        (centre >= 0 && centre <= input_extent - 1)) {
      sampler.for_each_tap(position, [&](int64_t index, double weight) {
        const int64_t inside = std::clamp<int64_t>(index, 0, input_extent - 1);
        if (inside != index && drops_outside) return;
        if (taps.empty() || taps.back().first != inside) taps.emplace_back(inside, 0);
        taps.back().second += weight;
        total += weight;
      });
    }
    for (const auto& [index, weight] : taps) {
      map.table.add(index, static_cast<float>(weight / total));
    }
    map.table.finish_output();
  }
  map.reach = [sampler](int64_t position) {
    Interval reach;
    sampler.for_each_tap(position, [&](int64_t i, double) { reach = reach.joined({i, i}); });
    return reach;
  };
  return map;
}

}  // namespace cnnscope
