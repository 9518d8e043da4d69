#include "features/scan/tally.h"

#include <algorithm>
#include <random>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/memory.h"
#include "core/shape.h"
#include "kernels/levels.h"
#include "model/statistics.h"

namespace cnnscope {
namespace {

using kernels::kScanSigns;

/// Longer sums in float32 would lose digits.
constexpr int64_t kPositionsInFloat = 256;
constexpr int64_t kSignOffsets = 4096;

/// The signs for one run of positions. They are part of the stored form, and never change.
const float* signs_for(uint64_t checksum, int64_t run) {
  static const std::vector<float> table = [] {
    std::vector<float> signs((kSignOffsets + kPositionsInFloat) * kScanSigns);
    std::mt19937_64 random(0);
    for (float& sign : signs) sign = random() % 2 == 0 ? 1 : -1;
    return signs;
  }();
  const uint64_t mixed = (checksum + run) * 0x9e3779b97f4a7c15;
  return table.data() + (mixed >> 32) % kSignOffsets * kScanSigns;
}

/// A run of positions of one layer.
struct PositionRun {
  const float* values;
  int64_t first;
  int64_t count;
  int64_t channels;
  const float* signs;
};

void add_to_layer(LayerTally& measured, int64_t channel, const ChannelTally& tally, int64_t peak) {
  if (tally.highest > measured.channels[channel].highest) measured.peaks[channel] = peak;
  measured.channels[channel].add(tally);
}

/// For a channel that float32 sums cannot describe.
void read_with_care(const PositionRun& run, int64_t channel, LayerTally& measured) {
  for (int64_t p = 0; p < run.count; ++p) {
    const float value = run.values[p * run.channels + channel];
    if (!std::isfinite(value)) continue;
    add_to_layer(measured, channel, tally_of(value), run.first + p);
  }
}

void read_run(const PositionRun& run, LayerTally& measured) {
  thread_local Scratch scratch;
  const int64_t stride = round_up(run.channels, kernels::kColumnStep);
  float* const sums = scratch.floats(kernels::kScanRows * stride);
  kernels::scan_sums(run.values, run.count, run.channels, run.signs, sums, stride);
  for (int64_t c = 0; c < run.channels; ++c) {
    const auto row = [&](int number) { return sums[number * stride + c]; };
    for (int i = 0; i < kScanSigns; ++i)
      measured.signed_sums[c][i] += row(kernels::kScanSigned + i);
    if (!std::isfinite(row(kernels::kScanSquares))) {
      read_with_care(run, c, measured);
      continue;
    }
    ChannelTally tally =
        tally_around(run.values[c], run.count, row(kernels::kScanSum), row(kernels::kScanSquares),
                     row(kernels::kScanLowest), row(kernels::kScanHighest));
    tally.zeros = static_cast<int64_t>(row(kernels::kScanZeros));
    add_to_layer(measured, c, tally, run.first + static_cast<int64_t>(row(kernels::kScanPeak)));
  }
  for (int64_t i = 0; i < run.count * kScanSigns; ++i) {
    measured.signed_sums.back()[i % kScanSigns] += run.signs[i];
  }
}

void add_to_sketch(ScannedLayer& layer, const LayerTally& measured, uint64_t checksum) {
  const int64_t width = std::ssize(measured.signed_sums);
  // A single position under four signs would pass for four observations.
  const int64_t used = std::min<int64_t>(element_count(layer.extents), kScanSigns);
  for (int64_t i = 0; i < used; ++i) {
    const int64_t bucket = (checksum >> (16 * i)) % kSketchBuckets;
    float* const sums = layer.sketch.data() + bucket * width;
    for (int64_t c = 0; c < width; ++c) sums[c] += measured.signed_sums[c][i];
  }
}

}  // namespace

void offer_hit(ScannedLayer& layer, int64_t top, int64_t channel, const Hit& hit) {
  const auto beats = [&](const Hit& other) {
    return hit.value > other.value || (hit.value == other.value && hit.picture < other.picture);
  };
  const std::span list = std::span(layer.top).subspan(channel * top, top);
  if (!beats(list.back())) return;
  const auto place = std::ranges::find_if(list, beats);
  std::shift_right(place, list.end(), 1);
  *place = hit;
}

void add_tallies(std::vector<ChannelTally>& tallies, const std::vector<ChannelTally>& more) {
  for (size_t c = 0; c < tallies.size(); ++c) tallies[c].add(more[c]);
}

LayerTally tally_layer(const float* values, int64_t positions, int64_t channels,
                       uint64_t checksum) {
  LayerTally measured;
  measured.channels.resize(channels);
  measured.peaks.resize(channels);
  measured.signed_sums.resize(channels + 1);
  for (int64_t first = 0; first < positions; first += kPositionsInFloat) {
    read_run({values + first * channels, first, std::min(kPositionsInFloat, positions - first),
              channels, signs_for(checksum, first / kPositionsInFloat)},
             measured);
  }
  return measured;
}

void add_picture(Scan& scan, int32_t picture, std::span<const LayerTally> tallies) {
  const ScanPicture& file = scan.data.pictures[picture];
  forget_shortcuts(scan);
  auto measured = tallies.begin();
  for (ScannedLayer& layer : scan.layers) {
    const int64_t channels = std::ssize(layer.channels);
    const int64_t positions = element_count(layer.extents);
    add_tallies(layer.channels, measured->channels);
    for (int64_t c = 0; c < channels; ++c) {
      const ChannelTally& tally = measured->channels[c];
      if (tally.count > 0)
        offer_hit(layer, scan.top, c, {tally.highest, picture, measured->peaks[c]});
      if (file.label < 0) continue;
      layer.class_sums[file.label * channels + c] += tally.count == positions ? tally.mean : NAN;
    }
    add_to_sketch(layer, *measured++, file.checksum);
  }
  for (ScannedNormalization& layer : scan.normalizations) {
    add_tallies(layer.channels, measured++->channels);
  }
}

void clear_tallies(Scan& scan) {
  const int64_t classes = std::ssize(scan.data.classes);
  int64_t total = 0;
  for (const ScannedLayer& layer : scan.layers) total += std::ssize(layer.channels);
  const int64_t each = sizeof(ChannelTally) + scan.top * sizeof(Hit) + classes * sizeof(double) +
                       kSketchBuckets * sizeof(float);
  if (total > limits::kScanBytes / each) {
    fail("{} channels and {} classes are past the limit of {} GB for a scan. Choose fewer layers",
         total, classes, limits::kScanBytes >> 30);
  }
  for (ScannedLayer& layer : scan.layers) {
    const int64_t channels = std::ssize(layer.channels);
    layer.channels.assign(channels, {});
    layer.top.assign(channels * scan.top, {});
    layer.class_sums.assign(classes * channels, 0);
    layer.sketch.assign(kSketchBuckets * (channels + 1), 0);
  }
  for (ScannedNormalization& layer : scan.normalizations) {
    layer.channels.assign(layer.mean.size(), {});
  }
}

}  // namespace cnnscope
