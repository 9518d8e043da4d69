#pragma once

#include <cstdint>

// All that a scan wants of a layer, in one pass over it.
namespace cnnscope::kernels {

/// The rows of the result, which each have an entry for every channel. The sums are of each value's
/// difference from the first position's. NaN and infinity make `kScanSquares` not finite.
enum ScanRow {
  kScanLowest,
  kScanHighest,
  /// The first position that has the highest value.
  kScanPeak,
  kScanZeros,
  kScanSum,
  kScanSquares,
  /// The first of kScanSigns sums of the values themselves, each under its own signs.
  kScanSigned,
};
inline constexpr int kScanSigns = 4;
inline constexpr int kScanRows = kScanSigned + kScanSigns;

/// `values` is (positions, channels) with at least one position, and `signs` is (positions,
/// kScanSigns). The rows of `out` are `stride` apart: `channels` rounded up to kColumnStep.
void scan_sums(const float* values, int64_t positions, int64_t channels, const float* signs,
               float* out, int64_t stride);

}  // namespace cnnscope::kernels
