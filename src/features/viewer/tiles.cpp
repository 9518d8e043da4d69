#include "features/viewer/tiles.h"

#include <algorithm>
#include <cmath>

#include "core/shape.h"
#include "core/threads.h"
#include "render/levels.h"

namespace cnnscope {
namespace {

constexpr LevelRange kTileLevels{.count = 254, .highest = 253, .infinity = 254, .nan = 255};
constexpr int64_t kHistogramBins = 64;

Tensor block_means(const Tensor& maps, const Tiles& tiles) {
  const int64_t height = maps.shape()[0];
  const int64_t width = maps.shape()[1];
  const int64_t depth = maps.shape()[2];
  const int64_t count = std::ssize(tiles.channels);
  const int64_t step = tiles.step;
  Tensor means = Tensor::filled({tiles.height, tiles.width, count}, 0);
  parallel_ranges(tiles.height, step * width * depth, [&](int64_t begin, int64_t end) {
    for (int64_t y = begin * step; y < std::min(end * step, height); ++y) {
      const int64_t rows = std::min(step, height - y / step * step);
      for (int64_t column = 0; column < tiles.width; ++column) {
        const int64_t columns = std::min(step, width - column * step);
        const float share = 1.0F / static_cast<float>(rows * columns);
        float* mean = means.data() + (y / step * tiles.width + column) * count;
        const float* from = maps.data() + (y * width + column * step) * depth;
        for (int64_t x = 0; x < columns; ++x, from += depth) {
          for (int64_t i = 0; i < count; ++i) mean[i] += share * from[tiles.channels[i]];
        }
      }
    }
  });
  return means;
}

}  // namespace

Tiles make_tiles(const Tensor& maps, std::vector<int32_t> channels, int64_t step) {
  Tiles tiles{ceil_div(maps.shape()[0], step), ceil_div(maps.shape()[1], step), step,
              std::move(channels)};
  const bool whole = step == 1 && std::ssize(tiles.channels) == maps.shape()[2];
  const Tensor values = whole ? maps : block_means(maps, tiles);
  const LayerStatistics statistics = measure_channels(values);
  const LevelPlanes planes = to_levels(values, statistics, Normalization::minmax, kTileLevels);
  const int64_t positions = tiles.height * tiles.width;
  tiles.levels.reserve(values.size());
  for (int64_t i = 0; i < std::ssize(tiles.channels); ++i) {
    tiles.ranges.push_back(statistics.channels[i].lowest);
    tiles.ranges.push_back(statistics.channels[i].highest);
    tiles.levels.append(reinterpret_cast<const char*>(planes.plane(i).get()), positions);
  }
  return tiles;
}

float channel_strength(const ChannelStatistics& channel) {
  return static_cast<float>(
      std::sqrt(channel.mean * channel.mean + channel.deviation * channel.deviation));
}

std::vector<int32_t> strongest_channels(const LayerStatistics& statistics, int64_t count) {
  const auto strength = [&](int64_t c) { return channel_strength(statistics.channels[c]); };
  std::vector<int64_t> kept = strongest_first(std::ssize(statistics.channels), count, strength);
  std::ranges::sort(kept);
  return {kept.begin(), kept.end()};
}

Distribution measure_distribution(const Tensor& values, const LayerStatistics& statistics) {
  const int64_t channels = values.shape().back();
  const int64_t positions = values.size() / channels;
  const double lowest = statistics.lowest;
  const double range = statistics.highest - lowest;
  const double gain = range > 0 ? kHistogramBins / range : 0;
  Distribution result{std::vector<int64_t>(kHistogramBins)};
  std::vector<int64_t> zeros(channels);
  const float* value = values.data();
  for (int64_t position = 0; position < positions; ++position) {
    for (int64_t c = 0; c < channels; ++c, ++value) {
      zeros[c] += *value == 0 ? 1 : 0;
      if (!std::isfinite(*value)) continue;
      const auto bin = static_cast<int64_t>((*value - lowest) * gain);
      ++result.histogram[std::min(bin, kHistogramBins - 1)];
    }
  }
  for (const int64_t count : zeros) {
    result.sparsity.push_back(static_cast<float>(count) / static_cast<float>(positions));
  }
  return result;
}

}  // namespace cnnscope
