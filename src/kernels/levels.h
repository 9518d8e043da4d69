#pragma once

#include <cstdint>

// The two passes that turn channels-last values into one plane of bytes for each channel.
namespace cnnscope::kernels {

/// The widest vector, in floats. Arrays with an entry for each column are padded to a multiple.
inline constexpr int64_t kColumnStep = 16;

/// An entry for each column. The sums are of each value's difference from the first row's, which
/// keeps a small spread around a large mean. NaN and infinity make `squares` not finite.
struct ColumnSums {
  float* lowest;
  float* highest;
  float* sum;
  float* squares;
};

/// `columns` is a multiple of kColumnStep, and `rows` at least 1.
void sum_columns(const float* values, int64_t rows, int64_t columns, const ColumnSums& out);

/// level = (value - centre[channel]) * gain[channel] + middle, clamped and truncated.
struct LevelMap {
  const float* centre;
  const float* gain;
  float middle;
  float lowest;
  float highest;

  uint8_t operator()(float value, int64_t channel) const {
    const float level = (value - centre[channel]) * gain[channel] + middle;
    return static_cast<uint8_t>(level > highest ? highest : level > lowest ? level : lowest);
  }
};

/// planes[channel * plane_stride + position] = map(values[position * channels + channel]).
/// A value that is not finite gets some level from `lowest` to `highest`.
void quantise_to_planes(const float* values, int64_t positions, int64_t channels,
                        const LevelMap& map, uint8_t* planes, int64_t plane_stride);

}  // namespace cnnscope::kernels
