#pragma once

#include <cstdint>
#include <vector>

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

/// Channels are the last axis of `values`, which is not empty.
LayerStatistics measure_channels(const Tensor& values);

/// Whether values from `lowest` to `highest` differ only as float32 arithmetic makes equal ones do.
bool is_rounding_noise(float lowest, float highest);

}  // namespace cnnscope
