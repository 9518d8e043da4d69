#include "model/statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "core/shape.h"
#include "core/threads.h"
#include "kernels/levels.h"

namespace cnnscope {
namespace {

/// A Winograd convolution errs by about 1e-5 of its result's magnitude, to either side.
constexpr double kNoiseOfOwnMagnitude = 4e-5;
/// Where terms cancel to zero, the noise is all that is left. It shows beside the other channels.
constexpr double kNoiseOfTypicalMagnitude = 1e-6;
/// Dividing by less than this could overflow.
constexpr double kSmallestRange = 1e-30;
/// Below this range, squared differences underflow in float32.
constexpr double kSmallestSummedRange = 1e-15;

/// Sums of differences from a pivot that is one of the channel's values.
struct ChannelSums {
  float lowest = INFINITY;
  float highest = -INFINITY;
  double sum = 0;
  double squares = 0;

  void add(const ChannelSums& other) {
    lowest = std::min(lowest, other.lowest);
    highest = std::max(highest, other.highest);
    sum += other.sum;
    squares += other.squares;
  }
  void add(float value, double pivot) {
    add({value, value, value - pivot, (value - pivot) * (value - pivot)});
  }
  ChannelStatistics finish(double pivot, int64_t count) const {
    if (count == 0) return {.kind = ChannelStatistics::Kind::unknown};
    const double offset = sum / static_cast<double>(count);
    const double variance = squares / static_cast<double>(count) - offset * offset;
    return {lowest, highest, pivot + offset, std::sqrt(std::max(variance, 0.0))};
  }
};

/// Adds `positions` positions to `sums`. Several stand in one row of `columns` values, so that any
/// number of channels fills whole vectors.
void sum_positions(const float* values, int64_t positions, int64_t columns, const float* pivots,
                   std::span<ChannelSums> sums) {
  // Longer sums in float32 would lose digits.
  constexpr int64_t kRowsInFloat = 256;
  const int64_t channels = std::ssize(sums);
  const float* const end = values + positions * channels;
  Tensor scratch;
  while (const int64_t rows = std::min(kRowsInFloat, (end - values) / columns)) {
    if (!scratch) scratch = Tensor({4, columns});
    float* const at = scratch.data();
    const kernels::ColumnSums block{at, at + columns, at + 2 * columns, at + 3 * columns};
    kernels::sum_columns(values, rows, columns, block);
    for (int64_t first = 0; first < columns; first += channels) {
      for (int64_t c = 0, i = first; c < channels; ++c, ++i) {
        const double shift = double{values[i]} - pivots[c];
        const double sum = block.sum[i] + static_cast<double>(rows) * shift;
        sums[c].add({block.lowest[i], block.highest[i], sum,
                     block.squares[i] + shift * (block.sum[i] + sum)});
      }
    }
    values += rows * columns;
  }
  for (; values < end; values += channels) {
    for (int64_t c = 0; c < channels; ++c) sums[c].add(values[c], pivots[c]);
  }
}

/// Each channel's sums about its first value. The parts do not depend on the thread count.
std::vector<ChannelSums> sum_channels(const float* values, int64_t positions, int64_t channels) {
  constexpr int64_t kPartValues = 1 << 16;
  constexpr int64_t kPartRows = 48;
  constexpr int64_t kMostParts = 64;
  const int64_t columns = std::lcm(channels, kernels::kColumnStep);
  const int64_t in_row = columns / channels;
  const int64_t rows = ceil_div(positions, in_row);
  const int64_t parts = std::bit_floor<uint64_t>(std::clamp<int64_t>(
      std::min(positions * channels / kPartValues, rows / kPartRows), 1, kMostParts));
  std::vector<std::vector<ChannelSums>> sums(parts);
  parallel_for(parts, [&](int64_t part) {
    const int64_t begin = rows * part / parts * in_row;
    const int64_t end = std::min(positions, rows * (part + 1) / parts * in_row);
    sums[part].resize(channels);
    sum_positions(values + begin * channels, end - begin, columns, values, sums[part]);
  });
  for (int64_t part = 1; part < parts; ++part) {
    for (int64_t c = 0; c < channels; ++c) sums[0][c].add(sums[part][c]);
  }
  return std::move(sums[0]);
}

/// Measures again, in double precision, the channels that float32 sums cannot describe.
void measure_with_care(const Tensor& values, std::span<const int64_t> chosen,
                       LayerStatistics& layer) {
  struct Tally {
    ChannelSums sums;
    double pivot = 0;
    int64_t finite = 0;
  };
  std::vector<Tally> tallies(chosen.size());
  for (int64_t at = 0; at < values.size(); at += std::ssize(layer.channels)) {
    for (size_t i = 0; i < chosen.size(); ++i) {
      const float value = values.data()[at + chosen[i]];
      if (!std::isfinite(value)) {
        ++(std::isnan(value) ? layer.nans : layer.infinities);
        continue;
      }
      if (tallies[i].finite++ == 0) tallies[i].pivot = value;
      tallies[i].sums.add(value, tallies[i].pivot);
    }
  }
  for (size_t i = 0; i < chosen.size(); ++i) {
    layer.channels[chosen[i]] = tallies[i].sums.finish(tallies[i].pivot, tallies[i].finite);
  }
}

float magnitude_of(float lowest, float highest) { return std::max(-lowest, highest); }

void classify_channels(LayerStatistics& layer) {
  // The median of a few dozen channels is typical enough, and one that has blown up cannot move it.
  constexpr size_t kSample = 32;
  std::vector<float> magnitudes;
  for (const ChannelStatistics& channel : layer.channels) {
    const float magnitude = magnitude_of(channel.lowest, channel.highest);
    if (magnitude > 0 && magnitudes.size() < kSample) magnitudes.push_back(magnitude);
  }
  std::sort(magnitudes.begin(), magnitudes.end());
  const double typical = magnitudes.empty() ? 0 : magnitudes[magnitudes.size() / 2];
  const double floor = std::max(kSmallestRange, kNoiseOfTypicalMagnitude * typical);

  ChannelSums whole;
  for (ChannelStatistics& channel : layer.channels) {
    if (channel.kind == ChannelStatistics::Kind::unknown) continue;
    whole.add({channel.lowest, channel.highest});
    if (double{channel.highest} - channel.lowest <= floor ||
        is_rounding_noise(channel.lowest, channel.highest)) {
      const bool zero = magnitude_of(channel.lowest, channel.highest) <= floor;
      channel.kind = zero ? ChannelStatistics::Kind::dead : ChannelStatistics::Kind::constant;
    }
  }
  if (whole.lowest > whole.highest) return;
  layer.lowest = whole.lowest;
  layer.highest = whole.highest;
}

}  // namespace

bool is_rounding_noise(float lowest, float highest) {
  return double{highest} - lowest <=
         std::max(kSmallestRange, kNoiseOfOwnMagnitude * magnitude_of(lowest, highest));
}

LayerStatistics measure_channels(const Tensor& values) {
  const int64_t channels = values.shape().back();
  const int64_t positions = values.size() / channels;
  const std::vector<ChannelSums> sums = sum_channels(values.data(), positions, channels);
  LayerStatistics layer;
  layer.channels.resize(channels);
  std::vector<int64_t> doubtful;
  for (int64_t c = 0; c < channels; ++c) {
    const double range = double{sums[c].highest} - sums[c].lowest;
    if (!std::isfinite(sums[c].squares) || (range > 0 && range < kSmallestSummedRange)) {
      doubtful.push_back(c);
    } else {
      layer.channels[c] = sums[c].finish(values.data()[c], positions);
    }
  }
  if (!doubtful.empty()) measure_with_care(values, doubtful, layer);
  classify_channels(layer);
  return layer;
}

}  // namespace cnnscope
