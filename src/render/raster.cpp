#include "render/raster.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/threads.h"

namespace cnnscope {
namespace {

float finite_or_zero(float value) { return std::isfinite(value) ? value : 0; }

uint8_t to_byte(float value) {
  const auto halves = static_cast<int>(2 * std::clamp(finite_or_zero(value), 0.F, 255.F));
  return static_cast<uint8_t>((halves + 1) / 2);
}

/// A picture whose pixel number i is colour(i).
template <class Colour>
Picture painted(int64_t height, int64_t width, const Colour& colour) {
  Picture rgb(height, width, 3);
  parallel_ranges(height, 16 * width, [&](int64_t begin, int64_t end) {
    auto* pixels = reinterpret_cast<Rgb*>(rgb.row(0));
    for (int64_t i = begin * width; i < end * width; ++i) pixels[i] = colour(i);
  });
  return rgb;
}

}  // namespace

float robust_peak(std::span<const float> values, double ignored) {
  std::vector<float> sizes;
  for (const float value : values) {
    if (finite_or_zero(value) != 0) sizes.push_back(std::abs(value));
  }
  if (sizes.empty()) return 1;
  const auto peak = sizes.end() - 1 - static_cast<int64_t>(ignored * std::ssize(sizes));
  std::ranges::nth_element(sizes, peak);
  return *peak;
}

Picture pixel_picture(const Tensor& pixels) {
  const int64_t channels = pixels.shape()[2];
  return painted(pixels.shape()[0], pixels.shape()[1], [&](int64_t i) -> Rgb {
    const float* x = pixels.data() + i * channels;
    if (channels == 3 || channels == 4) return {to_byte(x[0]), to_byte(x[1]), to_byte(x[2])};
    const uint8_t grey = to_byte(std::reduce(x, x + channels) / channels);
    return {grey, grey, grey};
  });
}

Picture signed_picture(const Tensor& values) {
  const float peak = robust_peak(values.values(), 0.002);
  Tensor pixels(values.shape());
  std::ranges::transform(values.values(), pixels.data(), [&](float value) {
    const float share = finite_or_zero(value) / peak;
    return 128 + 255 * share / (1 + std::abs(share));
  });
  return pixel_picture(pixels);
}

Tensor channel_norms(const Tensor& values) {
  const int64_t channels = values.shape().back();
  Shape shape = values.shape();
  shape.back() = 1;
  Tensor norms(shape);
  for (int64_t i = 0; i < norms.size(); ++i) {
    double sum = 0;
    for (const double value : values.values().subspan(i * channels, channels)) sum += value * value;
    norms.data()[i] = static_cast<float>(std::sqrt(sum));
  }
  return norms;
}

Tensor heat_of(const Tensor& values, double ignored) {
  Tensor finite(values.shape());
  std::ranges::transform(values.values(), finite.data(), finite_or_zero);
  Tensor heat = channel_norms(finite);
  const float peak = robust_peak(heat.values(), ignored);
  for (float& value : heat.values()) value = std::min(value / peak, 1.F);
  return heat;
}

Picture heat_picture(const Tensor& heat, const Palette& colours) {
  return painted(heat.shape()[0], heat.shape()[1],
                 [&](int64_t i) { return colour_at(colours, heat.data()[i]); });
}

Picture overlaid(const Picture& rgb, const Tensor& heat, const Palette& colours,
                 const Rectangle& seen, double opacity) {
  const auto share = static_cast<float>(opacity);
  return painted(rgb.height, rgb.width, [&](int64_t i) -> Rgb {
    const Rgb tint = colour_at(colours, heat.data()[i]);
    const uint8_t* x = rgb.row(0) + 3 * i;
    const float grey = 0.3F * x[0] + 0.59F * x[1] + 0.11F * x[2];
    const int64_t down = i / rgb.width - seen.top;
    const int64_t across = i % rgb.width - seen.left;
    if (down < 0 || down >= seen.height || across < 0 || across >= seen.width) {
      const uint8_t unseen = to_byte(0.2F * grey);
      return {unseen, unseen, unseen};
    }
    // The picture fades to grey as much, so that its own colours are not mistaken for heat.
    const auto blend = [&](float own, float added) {
      const float faded = own + share * (grey - own);
      return to_byte(faded + share * (added - faded));
    };
    return {blend(x[0], tint.red), blend(x[1], tint.green), blend(x[2], tint.blue)};
  });
}

Picture line_plot(const Tensor& series, int64_t height, int64_t width, const Picture& background) {
  constexpr std::array<Rgb, 4> kInks = {
      {{240, 240, 245}, {110, 200, 250}, {130, 225, 150}, {250, 160, 200}}};
  Picture plot = background.samples ? pixel_picture(picture_values(background, 3, height, width))
                                    : plain_picture(height, width, {24, 24, 32});
  const int64_t length = series.shape()[1];
  const int64_t channels = series.shape()[2];
  const auto [lowest, highest] = std::ranges::minmax(series.values(), {}, finite_or_zero);
  const double low = finite_or_zero(lowest);
  const double range = finite_or_zero(highest) - low;
  for (int64_t c = std::min<int64_t>(channels, kInks.size()) - 1; c >= 0; --c) {
    const auto row_at = [&](double position) {
      const auto i = static_cast<int64_t>(position);
      const auto value = [&](int64_t at) {
        return finite_or_zero(series.data()[std::min(at, length - 1) * channels + c]);
      };
      const double share =
          range > 0 ? (std::lerp(value(i), value(i + 1), position - i) - low) / range : 0.5;
      return std::llround(6 + (1 - share) * (height - 14));
    };
    const auto position_of = [&](int64_t x) {
      return std::max(1.0 * x * length / width - 0.5, 0.0);
    };
    for (int64_t x = 0; x < width; ++x) {
      int64_t top = row_at(position_of(x + 1));
      int64_t bottom = top;
      for (double p = position_of(x); p < position_of(x + 1); p = std::floor(p) + 1) {
        top = std::min<int64_t>(top, row_at(p));
        bottom = std::max<int64_t>(bottom, row_at(p));
      }
      for (int64_t y = top; y <= bottom + 1; ++y) set_pixel(plot, y, x, kInks[c]);
    }
  }
  return plot;
}

Picture scaled_picture(const Picture& rgb, double factor) {
  const auto scaled = [&](int64_t extent) {
    return std::max<int64_t>(std::llround(extent * factor), 1);
  };
  return pixel_picture(picture_values(rgb, 3, scaled(rgb.height), scaled(rgb.width),
                                      factor >= 3   ? "nearest"
                                      : factor >= 1 ? "bicubic"
                                                    : "area"));
}

void outline(Picture& rgb, const Rectangle& area, Rgb colour, int64_t thickness) {
  for (int64_t y = 0; y < area.height; ++y) {
    for (int64_t x = 0; x < area.width; ++x) {
      if (std::min({x, y, area.width - 1 - x, area.height - 1 - y}) < thickness) {
        set_pixel(rgb, area.top + y, area.left + x, colour);
      }
    }
  }
}

void fill_area(Picture& rgb, const Rectangle& area, Rgb colour) {
  outline(rgb, area, colour, INT64_MAX);
}

Rgb mixed(Rgb from, Rgb to, float share) {
  const auto mix = [&](float a, float b) { return to_byte(std::lerp(a, b, share)); };
  return {mix(from.red, to.red), mix(from.green, to.green), mix(from.blue, to.blue)};
}

Picture copy_of(const Picture& rgb) {
  return painted(rgb.height, rgb.width,
                 [&](int64_t i) { return reinterpret_cast<Rgb*>(rgb.row(0))[i]; });
}

void set_pixel(Picture& rgb, int64_t y, int64_t x, Rgb colour) {
  if (y >= 0 && y < rgb.height && x >= 0 && x < rgb.width)
    reinterpret_cast<Rgb*>(rgb.row(y))[x] = colour;
}

Picture plain_picture(int64_t height, int64_t width, Rgb colour) {
  return painted(height, width, [&](int64_t) { return colour; });
}

Rgb colour_at(const Palette& colours, float share) { return colours[to_byte(255 * share)]; }

}  // namespace cnnscope
