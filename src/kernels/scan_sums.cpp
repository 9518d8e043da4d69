#include "kernels/scan_sums.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/scan_sums.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {
namespace {

void scan_sums(const float* values, int64_t positions, int64_t channels, const float* signs,
               float* out, int64_t stride) {
  // Enough positions to hide the traffic of the sums.
  constexpr int64_t kAtOnce = 16;
  for (int64_t top = 0; top < positions; top += kAtOnce) {
    const int64_t bottom = std::min(positions, top + kAtOnce);
    // The hardware does not follow sixteen streams, so the next group is fetched in order.
    auto ahead = reinterpret_cast<uintptr_t>(values + bottom * channels);
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      const Vec first = load_up_to(values + channel, channels - channel);
      Vec sums[kScanRows];
      CNNSCOPE_UNROLL
      for (int row = 0; row < kScanRows; ++row) {
        sums[row] = top > 0               ? load(out + row * stride + channel)
                    : row <= kScanHighest ? first
                                          : zeros();
      }
      Vec position = splat(static_cast<float>(top));
      for (int64_t p = top; p < bottom; ++p, ahead += sizeof(Vec)) {
        prefetch(ahead);
        const Vec value = load_up_to(values + p * channels + channel, channels - channel);
        const Vec difference = hn::Sub(value, first);
        sums[kScanPeak] =
            hn::IfThenElse(hn::Gt(value, sums[kScanHighest]), position, sums[kScanPeak]);
        sums[kScanLowest] = hn::Min(sums[kScanLowest], value);
        sums[kScanHighest] = hn::Max(sums[kScanHighest], value);
        sums[kScanZeros] =
            hn::Add(sums[kScanZeros], hn::IfThenElseZero(hn::Eq(value, zeros()), splat(1)));
        sums[kScanSum] = hn::Add(sums[kScanSum], difference);
        sums[kScanSquares] = hn::MulAdd(difference, difference, sums[kScanSquares]);
        CNNSCOPE_UNROLL
        for (int i = 0; i < kScanSigns; ++i) {
          sums[kScanSigned + i] =
              hn::MulAdd(value, splat(signs[p * kScanSigns + i]), sums[kScanSigned + i]);
        }
        position = hn::Add(position, splat(1));
      }
      CNNSCOPE_UNROLL
      for (int row = 0; row < kScanRows; ++row) store(sums[row], out + row * stride + channel);
    }
  }
}

}  // namespace
}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(scan_sums);

void scan_sums(const float* values, int64_t positions, int64_t channels, const float* signs,
               float* out, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(scan_sums)(values, positions, channels, signs, out, stride);
}

}  // namespace cnnscope::kernels
#endif
