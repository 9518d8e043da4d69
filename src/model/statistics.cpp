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

/// Adds `positions` positions to `tallies`, but for the zeros. Several stand in one row of
/// `columns` values, so that any number of channels fills whole vectors.
void tally_positions(const float* values, int64_t positions, int64_t columns,
                     std::span<ChannelTally> tallies) {
  // Longer sums in float32 would lose digits.
  constexpr int64_t kRowsInFloat = 256;
  const int64_t channels = std::ssize(tallies);
  const float* const end = values + positions * channels;
  Tensor scratch;
  while (const int64_t rows = std::min(kRowsInFloat, (end - values) / columns)) {
    if (!scratch) scratch = Tensor({4, columns});
    float* const at = scratch.data();
    const kernels::ColumnSums block{at, at + columns, at + 2 * columns, at + 3 * columns};
    kernels::sum_columns(values, rows, columns, block);
    for (int64_t first = 0; first < columns; first += channels) {
      for (int64_t c = 0, i = first; c < channels; ++c, ++i) {
        tallies[c].add(tally_around(values[i], rows, block.sum[i], block.squares[i],
                                    block.lowest[i], block.highest[i]));
      }
    }
    values += rows * columns;
  }
  for (; values < end; values += channels) {
    for (int64_t c = 0; c < channels; ++c) tallies[c].add(tally_of(values[c]));
  }
}

/// The parts do not depend on the thread count.
std::vector<ChannelTally> tally_channels(const float* values, int64_t positions, int64_t channels) {
  constexpr int64_t kPartValues = 1 << 16;
  constexpr int64_t kPartRows = 48;
  constexpr int64_t kMostParts = 64;
  const int64_t columns = std::lcm(channels, kernels::kColumnStep);
  const int64_t in_row = columns / channels;
  const int64_t rows = ceil_div(positions, in_row);
  const int64_t parts = std::bit_floor<uint64_t>(std::clamp<int64_t>(
      std::min(positions * channels / kPartValues, rows / kPartRows), 1, kMostParts));

  std::vector<std::vector<ChannelTally>> tallies(parts);
  parallel_for(parts, [&](int64_t part) {
    const int64_t begin = rows * part / parts * in_row;
    const int64_t end = std::min(positions, rows * (part + 1) / parts * in_row);
    tallies[part].resize(channels);
    tally_positions(values + begin * channels, end - begin, columns, tallies[part]);
  });
  for (int64_t part = 1; part < parts; ++part) {
    for (int64_t c = 0; c < channels; ++c) tallies[0][c].add(tallies[part][c]);
  }
  return std::move(tallies[0]);
}

/// Tallies again, value by value, the channels that float32 sums cannot describe.
void tally_with_care(const Tensor& values, std::span<ChannelTally> tallies,
                     LayerStatistics& layer) {
  std::vector<int64_t> doubtful;
  for (int64_t c = 0; c < std::ssize(tallies); ++c) {
    const double range = double{tallies[c].highest} - tallies[c].lowest;
    if (std::isfinite(tallies[c].mean + tallies[c].squares) &&
        (range == 0 || range >= kSmallestSummedRange))
      continue;
    doubtful.push_back(c);
    tallies[c] = {};
  }
  for (int64_t at = 0; !doubtful.empty() && at < values.size(); at += std::ssize(tallies)) {
    for (const int64_t c : doubtful) {
      const float value = values.data()[at + c];
      if (std::isfinite(value)) {
        tallies[c].add(tally_of(value));
      } else {
        ++(std::isnan(value) ? layer.nans : layer.infinities);
      }
    }
  }
}

float magnitude_of(float lowest, float highest) { return std::max(-lowest, highest); }

}  // namespace

void ChannelTally::add(const ChannelTally& other) {
  if (count == 0) {
    *this = other;
    return;
  }
  // Chan, Golub and LeVeque's update, which loses nothing to a large mean.
  const double step = other.mean - mean;
  const double share = static_cast<double>(other.count) / static_cast<double>(count + other.count);
  mean += step * share;
  squares += other.squares + step * step * static_cast<double>(count) * share;
  count += other.count;
  zeros += other.zeros;
  lowest = std::min(lowest, other.lowest);
  highest = std::max(highest, other.highest);
}

ChannelTally tally_around(float pivot, int64_t count, double sum, double squares, float lowest,
                          float highest) {
  const double offset = sum * (1 / static_cast<double>(count));
  return {count, 0, pivot + offset, std::max(squares - offset * sum, 0.0), lowest, highest};
}

ChannelJudge::ChannelJudge(std::span<const ChannelTally> layer) {
  // The median of a few dozen channels is typical enough, and one that has blown up cannot move it.
  constexpr size_t kSample = 32;
  std::vector<float> magnitudes;
  for (size_t c = 0; c < layer.size() && magnitudes.size() < kSample; ++c) {
    const float magnitude = magnitude_of(layer[c].lowest, layer[c].highest);
    if (magnitude > 0) magnitudes.push_back(magnitude);
  }
  std::ranges::sort(magnitudes);
  const double typical = magnitudes.empty() ? 0 : magnitudes[magnitudes.size() / 2];
  noise_ = std::max(kSmallestRange, kNoiseOfTypicalMagnitude * typical);
}

ChannelStatistics::Kind ChannelJudge::kind_of(const ChannelTally& channel) const {
  using enum ChannelStatistics::Kind;
  if (channel.count == 0) return unknown;
  if (double{channel.highest} - channel.lowest > noise_ &&
      !is_rounding_noise(channel.lowest, channel.highest))
    return varying;
  return magnitude_of(channel.lowest, channel.highest) <= noise_ ? dead : constant;
}

bool is_rounding_noise(float lowest, float highest) {
  return double{highest} - lowest <=
         std::max(kSmallestRange, kNoiseOfOwnMagnitude * magnitude_of(lowest, highest));
}

std::pair<float, float> finite_range(const Tensor& values, const Tensor& more) {
  float lowest = INFINITY;
  float highest = -INFINITY;
  for (const Tensor* part : {&values, &more}) {
    for (const float value : part->values()) {
      if (!std::isfinite(value)) continue;
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
  }
  return lowest <= highest ? std::pair(lowest, highest) : std::pair(0.F, 0.F);
}

LayerStatistics measure_channels(const Tensor& values) {
  const int64_t channels = values.shape().back();
  std::vector<ChannelTally> tallies =
      tally_channels(values.data(), values.size() / channels, channels);
  LayerStatistics layer;
  tally_with_care(values, tallies, layer);
  const ChannelJudge judge(tallies);
  ChannelTally whole;
  layer.channels.reserve(channels);
  for (const ChannelTally& tally : tallies) {
    ChannelStatistics channel;
    if (tally.count > 0)
      channel = {tally.lowest, tally.highest, tally.mean, std::sqrt(tally.variance())};
    channel.kind = judge.kind_of(tally);
    layer.channels.push_back(channel);
    whole.add(tally);
  }
  if (whole.count > 0)
    std::tie(layer.lowest, layer.highest) = std::pair(whole.lowest, whole.highest);
  return layer;
}

}  // namespace cnnscope
