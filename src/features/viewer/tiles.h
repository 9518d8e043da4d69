#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cnnscope/tensor.h"
#include "model/statistics.h"

// Maps in the form in which a page colours and scales them itself.
namespace cnnscope {

/// A byte for each position of some channels. Bytes 0 to 253 are equal steps over the channel's
/// range, 254 is infinity and 255 is NaN.
struct Tiles {
  int64_t height = 0;
  int64_t width = 0;
  /// Each position is the mean of a square of this side.
  int64_t step = 1;
  std::vector<int32_t> channels;
  /// The lowest and the highest value of each.
  std::vector<float> ranges;
  std::string levels;
};

/// `maps` is (height, width, channels) and not empty. `channels` ascend.
Tiles make_tiles(const Tensor& maps, std::vector<int32_t> channels, int64_t step = 1);

/// The root of the mean square.
float channel_strength(const ChannelStatistics& channel);
/// At most `count` channels, in the order of their numbers.
std::vector<int32_t> strongest_channels(const LayerStatistics& statistics, int64_t count);

struct Distribution {
  /// Of the finite values, in equal bins over the layer's range.
  std::vector<int64_t> histogram;
  /// By channel, the share of values that are exactly zero.
  std::vector<float> sparsity;
};

/// Channels are the last axis of `values`, which `statistics` are of.
Distribution measure_distribution(const Tensor& values, const LayerStatistics& statistics);

}  // namespace cnnscope
