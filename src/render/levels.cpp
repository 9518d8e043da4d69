#include "render/levels.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/memory.h"
#include "core/shape.h"
#include "core/text.h"
#include "core/threads.h"
#include "kernels/levels.h"
#include "kernels/scanlines.h"

namespace cnnscope {
namespace {

/// The values from one end of the colour map to the other. A width of 0 draws everything flat.
struct ValueSpan {
  double centre = 0;
  double width = 0;
};

ValueSpan span_between(double lowest, double highest) {
  return {(lowest + highest) / 2, highest - lowest};
}

ValueSpan layer_span(const LayerStatistics& layer, Normalization normalization) {
  const float reach = std::max(-layer.lowest, layer.highest);
  const bool symmetric = normalization == Normalization::symmetric;
  const float lowest = symmetric ? -reach : layer.lowest;
  const float highest = symmetric ? reach : layer.highest;
  const ValueSpan span = span_between(lowest, highest);
  return is_rounding_noise(lowest, highest) ? ValueSpan{span.centre} : span;
}

void mark_non_finite(const Tensor& values, const LevelRange& range, const LevelPlanes& planes) {
  const int64_t channels = values.shape().back();
  parallel_ranges(values.size() / channels, channels, [&](int64_t begin, int64_t end) {
    for (int64_t position = begin; position < end; ++position) {
      for (int64_t c = 0; c < channels; ++c) {
        const float value = values.data()[position * channels + c];
        if (std::isfinite(value)) continue;
        planes.first.get()[c * planes.stride + position] =
            std::isnan(value) ? range.nan : range.infinity;
      }
    }
  });
}

/// Makes each flat channel one level, where its noise straddles two.
void flatten_channels(const LayerStatistics& statistics, const kernels::LevelMap& map,
                      int64_t positions, const LevelPlanes& planes) {
  for (int64_t c = 0; c < std::ssize(statistics.channels); ++c) {
    const ChannelStatistics& channel = statistics.channels[c];
    if (channel.kind != ChannelStatistics::Kind::varying &&
        map(channel.lowest, c) != map(channel.highest, c)) {
      std::fill_n(planes.first.get() + c * planes.stride, positions,
                  map(static_cast<float>(channel.mean), c));
    }
  }
}

}  // namespace

Normalization normalization_named(std::string_view name) {
  if (name == "standard") return Normalization::standard;
  if (name == "minmax") return Normalization::minmax;
  if (name == "layer") return Normalization::layer;
  if (name == "symmetric") return Normalization::symmetric;
  fail<UsageError>("there is no normalisation '{}'. Choose standard, minmax, layer or symmetric",
                   printable(name));
}

LevelPlanes to_levels(const Tensor& values, const LayerStatistics& statistics,
                      Normalization normalization, const LevelRange& range) {
  const int64_t channels = values.shape().back();
  const int64_t positions = values.size() / channels;
  std::vector<float> centres(round_up(channels, kernels::kColumnStep));
  std::vector<float> gains(centres.size());
  const ValueSpan shared = layer_span(statistics, normalization);
  for (int64_t c = 0; c < channels; ++c) {
    const ChannelStatistics& channel = statistics.channels[c];
    ValueSpan span = shared;
    if (normalization == Normalization::standard || normalization == Normalization::minmax) {
      span = normalization == Normalization::standard
                 ? ValueSpan{channel.mean, 4 * channel.deviation}
                 : span_between(channel.lowest, channel.highest);
      if (channel.kind != ChannelStatistics::Kind::varying) span.width = 0;
    }
    centres[c] = static_cast<float>(span.centre);
    gains[c] = span.width > 0 ? static_cast<float>(range.count / span.width) : 0;
  }
  const kernels::LevelMap map{centres.data(), gains.data(), static_cast<float>(range.count) / 2,
                              static_cast<float>(range.lowest), static_cast<float>(range.highest)};

  // An odd number of cache lines apart, so that the planes do not compete for one cache set.
  constexpr int64_t kLine = 64;
  const int64_t lines = ceil_div(positions, kLine);
  const int64_t stride = positions < kLine / 2 ? positions : (lines | 1) * kLine;
  const LevelPlanes planes{
      std::static_pointer_cast<uint8_t>(allocate(channels * stride + kernels::kRowSlack)), stride};
  parallel_ranges(lines, kLine * channels, [&](int64_t begin, int64_t end) {
    // A short last line goes with the one before, as the kernel is slow on a few positions.
    const auto start = [&](int64_t line) {
      return line > 0 && positions - line * kLine < kLine / 2 ? positions : line * kLine;
    };
    kernels::quantise_to_planes(values.data() + start(begin) * channels, start(end) - start(begin),
                                channels, map, planes.first.get() + start(begin), stride);
  });
  flatten_channels(statistics, map, positions, planes);
  if (!statistics.all_finite()) mark_non_finite(values, range, planes);
  return planes;
}

ScaleLabels scale_labels(const LayerStatistics& statistics, Normalization normalization) {
  if (normalization == Normalization::standard) {
    return {{"≤ −2σ", "−1σ", "mean", "+1σ", "≥ +2σ"}, "each channel standardised alone"};
  }
  if (normalization == Normalization::minmax) {
    return {{"min", "max"}, "each channel over its own range"};
  }
  const ValueSpan span = layer_span(statistics, normalization);
  ScaleLabels labels{{"", number_label(span.centre), ""}, "one scale for all channels"};
  if (span.width == 0) return labels;
  // Enough digits to tell the ticks apart.
  const int digits =
      3 + static_cast<int>(std::log10(std::max(1.0, std::abs(span.centre) / span.width)));
  for (int i = 0; i < 3; ++i)
    labels.ticks[i] = number_label(span.centre + (i - 1) * span.width / 2, digits);
  return labels;
}

std::string number_label(double value, int digits) {
  const double size = std::abs(value);
  const bool whole = size >= std::pow(10, digits - 1) && size < 1e6;
  return (value < 0 ? "−" : "") +
         (whole ? fmt::format("{:.0f}", size) : fmt::format("{:.{}g}", size, digits));
}

}  // namespace cnnscope
