#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "cnnscope/scan_result.h"
#include "kernels/scan_sums.h"

// Measures one picture's layers, and adds them to a scan.
namespace cnnscope {

inline constexpr int64_t kSketchBuckets = 64;
inline constexpr int64_t kMostTop = 100;

/// One layer on one picture.
struct LayerTally {
  using Signed = std::array<float, kernels::kScanSigns>;

  std::vector<ChannelTally> channels;
  /// Where each channel is highest.
  std::vector<int64_t> peaks;
  /// For each channel, and last for the signs alone.
  std::vector<Signed> signed_sums;
};

/// `values` is (positions, channels). The picture's checksum chooses the signs, so that they do not
/// depend on its name or its turn.
LayerTally tally_layer(const float* values, int64_t positions, int64_t channels, uint64_t checksum);

/// Adds a picture's tallies: one for each layer, and then one for each normalisation.
void add_picture(Scan& scan, int32_t picture, std::span<const LayerTally> tallies);

/// Empties the scan's tallies, and sizes them for its channels and classes. Throws past the limit.
void clear_tallies(Scan& scan);

void add_tallies(std::vector<ChannelTally>& tallies, const std::vector<ChannelTally>& more);
/// Hits are in a total order, so a list does not depend on the order in which they are offered.
void offer_hit(ScannedLayer& layer, int64_t top, int64_t channel, const Hit& hit);
inline void forget_shortcuts(Scan& scan) {
  scan.has_sought_shortcuts = false;
  scan.shortcuts.clear();
}
void add_pixel_changes(Scan& scan, std::span<const std::string> changes);

}  // namespace cnnscope
