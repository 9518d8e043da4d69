#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "cnnscope/tally.h"
#include "cnnscope/tensor.h"

namespace cnnscope {

/// Of one channel's finite values; all zero where it has none.
struct ChannelStatistics {
  /// Dead and constant channels vary by no more than rounding noise. An unknown one has no finite
  /// value.
  enum class Kind { varying, dead, constant, unknown };

  float lowest = 0;
  float highest = 0;
  double mean = 0;
  /// The population's standard deviation.
  double deviation = 0;
  Kind kind = Kind::varying;
};

struct LayerStatistics {
  std::vector<ChannelStatistics> channels;
  float lowest = 0;
  float highest = 0;
  int64_t nans = 0;
  int64_t infinities = 0;

  bool all_finite() const { return nans + infinities == 0; }
};

/// The one rule for which of a layer's channels vary by no more than rounding noise.
class ChannelJudge {
 public:
  explicit ChannelJudge(std::span<const ChannelTally> layer);
  ChannelStatistics::Kind kind_of(const ChannelTally& channel) const;

 private:
  double noise_;
};

/// The tally of one finite value.
inline ChannelTally tally_of(float value) {
  return {1, value == 0 ? 1 : 0, value, 0, value, value};
}
/// From the sums of the differences from `pivot`, and of their squares.
ChannelTally tally_around(float pivot, int64_t count, double sum, double squares, float lowest,
                          float highest);

/// Channels are the last axis of `values`, which is not empty.
LayerStatistics measure_channels(const Tensor& values);

/// Whether values from `lowest` to `highest` differ only as float32 arithmetic makes equal ones do.
bool is_rounding_noise(float lowest, float highest);

/// The lowest and the highest finite value of both; zeros where there are none.
std::pair<float, float> finite_range(const Tensor& values, const Tensor& more = {});

/// The `most` indices below `count` with the highest strength(index), strongest first. Of equal
/// ones the earlier leads, and NaN comes last.
template <class Strength>
std::vector<int64_t> strongest_first(int64_t count, int64_t most, const Strength& strength) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + std::min(most, count);
  std::ranges::partial_sort(order, end, {}, [&](int64_t i) {
    const double value = strength(i);
    return std::pair(std::isnan(value) ? INFINITY : -value, i);
  });
  return {order.begin(), end};
}

}  // namespace cnnscope
