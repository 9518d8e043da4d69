#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/tensor.h"
#include "model/statistics.h"

namespace cnnscope {

enum class Normalization { standard, minmax, layer, symmetric };

/// Throws UsageError for an unknown name.
Normalization normalization_named(std::string_view name);

/// Which bytes stand for values. The scale is cut into `count` equal levels, of which those from
/// `lowest` to `highest` are used.
struct LevelRange {
  int count = 256;
  uint8_t lowest = 0;
  uint8_t highest = 255;
  uint8_t infinity = 0;
  uint8_t nan = 0;
};

/// A plane of bytes for each channel, fit for a TileRow.
struct LevelPlanes {
  std::shared_ptr<uint8_t> first;
  int64_t stride = 0;

  std::shared_ptr<const uint8_t> plane(int64_t channel) const {
    return {first, first.get() + channel * stride};
  }
};

/// Channels are the last axis of `values`. A channel with no scale of its own gets the middle
/// level.
LevelPlanes to_levels(const Tensor& values, const LayerStatistics& statistics,
                      Normalization normalization, const LevelRange& range);

/// What the levels mean, for a scale bar.
struct ScaleLabels {
  /// At equal steps from one end to the other.
  std::vector<std::string> ticks;
  std::string caption;
};

ScaleLabels scale_labels(const LayerStatistics& statistics, Normalization normalization);

/// With a true minus sign.
std::string number_label(double value, int digits = 3);

}  // namespace cnnscope
