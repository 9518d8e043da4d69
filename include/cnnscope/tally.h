#pragma once

#include <cmath>
#include <cstdint>

namespace cnnscope {

/// Of one channel's finite values.
struct ChannelTally {
  int64_t count = 0;
  int64_t zeros = 0;
  double mean = 0;
  /// The sum of squared distances from the mean.
  double squares = 0;
  float lowest = INFINITY;
  float highest = -INFINITY;

  void add(const ChannelTally& other);
  /// Both are NaN where there is no value.
  double variance() const { return squares / static_cast<double>(count); }
  double sparsity() const { return static_cast<double>(zeros) / static_cast<double>(count); }
  bool fires() const { return highest > 0; }
};

}  // namespace cnnscope
