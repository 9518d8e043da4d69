#include "features/explain/synthesis.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/least_squares.h"
#include "core/shape.h"
#include "core/threads.h"
#include "ops/convolution.h"
#include "ops/elementwise.h"
#include "ops/resample.h"
#include "ops/resize.h"

namespace cnnscope {
namespace {

/// Linear maps along an array's spatial axes, of which there may be none.
class Warp {
 public:
  explicit Warp(std::vector<AxisMap> maps) : maps_(std::move(maps)) {}

  Tensor operator()(const Tensor& x) const {
    return maps_.empty() ? x : evaluate(prim::Resample(maps_), {&x, 1});
  }
  Warp adjoint() const {
    std::vector<AxisMap> maps;
    maps.reserve(maps_.size());
    for (const AxisMap& map : maps_) maps.push_back(map.transposed());
    return Warp(std::move(maps));
  }

 private:
  std::vector<AxisMap> maps_;
};

Warp random_shift_and_zoom(const Shape& extents, double strength, std::mt19937_64& random) {
  std::uniform_real_distribution<double> spread(-strength, strength);
  const double zoom = 1 + 0.1 * spread(random);
  std::vector<AxisMap> maps;
  for (int axis = 0; axis < rank_of(extents); ++axis) {
    const int64_t extent = extents[axis];
    const double middle = (extent - 1) / 2.0;
    const double shift = 0.04 * extent * spread(random);
    AxisMap& map = maps.emplace_back(AxisMap{axis + 1, extent});
    for (int64_t i = 0; i < extent; ++i) {
      const double source = std::clamp(middle + (i - middle) * zoom + shift, 0.0, 2 * middle);
      const auto left = static_cast<int64_t>(source);
      map.table.add(left, static_cast<float>(left + 1 - source));
      if (source > left) map.table.add(left + 1, static_cast<float>(source - left));
      map.table.finish_output();
    }
  }
  return Warp(std::move(maps));
}

/// A picture as a sum of ever coarser ones, in brightness and two weaker colour differences, behind
/// a sigmoid. Equal steps in these terms give every octave equal power, as photographs have.
class Pyramid {
 public:
  Pyramid(Shape shape, float colour, double noise, std::mt19937_64& random) {
    if (shape.back() == 3) {
      const float warm = 0.6F * colour;
      const float green = 0.2F * colour;
      const std::array mix = {0.6F, 0.6F, 0.6F, warm, 0.F, -warm, -green, 2 * green, -green};
      colours_ = Tensor({3, 3}, mix);
    }
    for (bool more = true; more;) {
      Level& level = levels_.emplace_back(Level{
          normal_noise(shape, noise, random), Tensor::filled(shape, 0), Tensor::filled(shape, 0)});
      std::vector<AxisMap> maps;
      for (int axis = 1; axis + 1 < rank_of(shape); ++axis) {
        const int64_t extent = shape[axis];
        if (extent <= kCoarsest) continue;
        shape[axis] = ceil_div(extent, 2);
        maps.push_back(resize_map({axis, extent}, shape[axis], {}));
      }
      more = !maps.empty();
      level.from_coarser = Warp(std::move(maps));
      level.to_coarser = level.from_coarser.adjoint();
    }
    render();
  }

  /// Moves the picture to near these pixels.
  void start_from(const Tensor& pixels) {
    offset_ = Tensor(pixels.shape());
    std::ranges::transform(pixels.values(), offset_.data(), [](float pixel) {
      const float share = std::clamp(pixel / 255, 0.01F, 0.99F);
      return std::log(share / (1 - share));
    });
    render();
  }

  const Tensor& pixels() const { return pixels_; }

  /// One step of Adam (Kingma and Ba, 2015) up a gradient by the pixels.
  void climb(const Tensor& by_pixels, float rate) {
    Tensor gradient(by_pixels.shape());
    for (int64_t i = 0; i < gradient.size(); ++i) {
      const float value = by_pixels.data()[i] * pixels_.data()[i] * (255 - pixels_.data()[i]);
      gradient.data()[i] = std::isfinite(value) ? value : 0;
    }
    gradient = mixed(gradient, true);
    ++steps_;
    const float gain =
        rate * std::sqrt(1 - std::pow(kSlow, steps_)) / (1 - std::pow(kFast, steps_));
    for (Level& level : levels_) {
      parallel_ranges(gradient.size(), 16, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const float g = gradient.data()[i];
          float& mean = level.mean.data()[i];
          float& power = level.power.data()[i];
          mean += (1 - kFast) * (g - mean);
          power += (1 - kSlow) * (g * g - power);
          if (power > 0) level.values.data()[i] += gain * mean / std::sqrt(power);
        }
      });
      gradient = level.to_coarser(gradient);
    }
    render();
  }

 private:
  static constexpr int64_t kCoarsest = 8;
  static constexpr float kFast = 0.9F;
  static constexpr float kSlow = 0.99F;

  struct Level {
    Tensor values;
    /// Adam's running means of the gradient and of its square.
    Tensor mean;
    Tensor power;
    Warp from_coarser{{}};
    Warp to_coarser{{}};
  };

  Tensor mixed(const Tensor& x, bool adjoint) const {
    if (!colours_) return x;
    return evaluate(prim::Convolution({.transposed = adjoint, .kernel_order = {0, 1}}),
                    std::array{x, colours_});
  }

  void render() {
    Tensor sum = levels_.back().values;
    for (auto level = levels_.rbegin() + 1; level != levels_.rend(); ++level) {
      sum = elementwise(BinaryOp::add, level->values, level->from_coarser(sum));
    }
    sum = mixed(sum, false);
    if (offset_) sum = elementwise(BinaryOp::add, sum, offset_);
    pixels_ = evaluate(prim::Unary({UnaryOp::sigmoid}), {&sum, 1});
    for (float& pixel : pixels_.values()) pixel *= 255;
  }

  /// The finest first.
  std::vector<Level> levels_;
  Tensor colours_;
  Tensor offset_;
  Tensor pixels_;
  float steps_ = 0;
};

/// Takes away `weight` times the gradient of the mean total variation, for pixels from 0 to 1.
void add_smoothing(const Tensor& pixels, double weight, Tensor& gradient) {
  // Differences well below this many grey levels are penalised by their square.
  constexpr float kSoftness = 4;
  const auto scale = static_cast<float>(weight / 255 / pixels.size());
  const Shape strides = strides_of(pixels.shape());
  for (int axis = 1; axis + 1 < pixels.rank(); ++axis) {
    const int64_t stride = strides[axis];
    for (int64_t line = 0; line < pixels.size(); line += strides[axis - 1]) {
      for (int64_t i = line; i < line + strides[axis - 1] - stride; ++i) {
        const float difference = pixels.data()[i + stride] - pixels.data()[i];
        const float pull = scale * difference / (std::abs(difference) + kSoftness);
        gradient.data()[i] += pull;
        gradient.data()[i + stride] -= pull;
      }
    }
  }
}

/// From 1 at the first step to nearly 0 at the last.
float cosine_decay(int64_t step, int64_t steps) {
  return static_cast<float>(0.5 + 0.5 * std::cos(std::numbers::pi * step / steps));
}

}  // namespace

Tensor maximize_activation(const ExplainContext& context, const BackwardPass& pass,
                           const Ascent& ascent, int64_t steps, const ExplainOptions& options,
                           const Tensor& start, const StepCounter& counter) {
  std::mt19937_64 random(options.seed);
  Pyramid picture(context.input.layout.shape(), 0.5F, 0.02, random);
  if (start) picture.start_from(start);
  for (int64_t step = 0; step < steps; ++step) {
    // One unit's field may be smaller than the shifts that suit a whole map.
    const Warp warp = random_shift_and_zoom(context.input.layout.extents,
                                            options.at.empty() && !start ? 1 : 0.2, random);
    const Tensor input = context.input.from_pixels(warp(picture.pixels()));
    const BackwardPass::Trace trace = pass.forward(context.inputs_with(input));
    Tensor gradient =
        warp.adjoint()(context.input.by_pixels(pass.backward(trace, ascent(trace.from))));
    add_smoothing(picture.pixels(),
                  0.1 * 255 * std::sqrt(dot_product(gradient, gradient) * gradient.size()),
                  gradient);
    picture.climb(gradient, 0.05F * cosine_decay(step, steps));
    counter(step + 1);
  }
  return picture.pixels();
}

Tensor match_features(const ExplainContext& context, const BackwardPass& pass,
                      const Tensor& features, int64_t steps, double smoothness,
                      const StepCounter& counter) {
  std::mt19937_64 random(0);
  Pyramid picture(context.input.layout.shape(), 0.6F, 0.02, random);
  for (int64_t step = 0; step < steps; ++step) {
    const BackwardPass::Trace trace =
        pass.forward(context.inputs_with(context.input.from_pixels(picture.pixels())));
    const Tensor missing = elementwise(BinaryOp::subtract, features, trace.from);
    Tensor gradient = context.input.by_pixels(pass.backward(trace, missing));
    // The loss is the error's logarithm, so the prior fades as the features come to match.
    const auto squared_error = static_cast<float>(dot_product(missing, missing));
    // Deep layers say little about brightness, which would drift without a slight pull to grey.
    const auto pull = static_cast<float>(4 * smoothness / 255 / 255 / gradient.size());
    for (int64_t i = 0; i < gradient.size(); ++i) {
      float& value = gradient.data()[i];
      value = value / squared_error - pull * (picture.pixels().data()[i] - 127.5F);
    }
    add_smoothing(picture.pixels(), 15 * smoothness, gradient);
    picture.climb(gradient, 0.025F * cosine_decay(step, steps));
    counter(step + 1);
  }
  return picture.pixels();
}

Tensor normal_noise(const Shape& shape, double deviation, std::mt19937_64& random) {
  Tensor noise(shape);
  std::normal_distribution<float> normal;
  for (float& value : noise.values()) value = static_cast<float>(deviation) * normal(random);
  return noise;
}

}  // namespace cnnscope
