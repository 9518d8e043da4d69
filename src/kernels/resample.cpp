#include "kernels/resample.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/resample.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

HWY_INLINE void blend(const float* source, int64_t stride, std::span<const Tap> taps, int64_t count,
                      float* out) {
  if (taps.empty()) {
    for (int64_t i = 0; i < count; i += kLanes) store_up_to(zeros(), count - i, out + i);
    return;
  }
  const float* first = source + taps[0].index * stride;
  const Vec first_weight = splat(taps[0].weight);
  taps = taps.subspan(1);
  constexpr int V = 4;
  int64_t i = 0;
  for (; i + V * kLanes <= count; i += V * kLanes) {
    Vec sums[V];
    CNNSCOPE_UNROLL
    for (int v = 0; v < V; ++v) sums[v] = first_weight * load(first + i + v * kLanes);
    for (const Tap& tap : taps) {
      const float* from = source + tap.index * stride + i;
      CNNSCOPE_UNROLL
      for (int v = 0; v < V; ++v) {
        sums[v] = hn::MulAdd(splat(tap.weight), load(from + v * kLanes), sums[v]);
      }
    }
    CNNSCOPE_UNROLL
    for (int v = 0; v < V; ++v) store(sums[v], out + i + v * kLanes);
  }
  for (; i < count; i += kLanes) {
    Vec sum = first_weight * load_up_to(first + i, count - i);
    for (const Tap& tap : taps) {
      sum = hn::MulAdd(splat(tap.weight), load_up_to(source + tap.index * stride + i, count - i),
                       sum);
    }
    store_up_to(sum, count - i, out + i);
  }
}

void run_blend(const float* source, int64_t stride, std::span<const Tap> taps, int64_t count,
               float* out) {
  blend(source, stride, taps, count, out);
}

void run_resample(const float* source, const TapTable& table, int64_t width, float* out) {
  const int64_t outputs = table.outputs();
  if (width > 1) {
    for (int64_t i = 0; i < outputs; ++i) blend(source, width, table[i], width, out + i * width);
    return;
  }
  for (int64_t i = 0; i < outputs; ++i) {
    float sum = 0;
    for (const Tap& tap : table[i]) sum += tap.weight * source[tap.index];
    out[i] = sum;
  }
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_blend);
HWY_EXPORT(run_resample);

void blend_rows(const float* source, int64_t stride, std::span<const Tap> taps, int64_t count,
                float* out) {
  HWY_DYNAMIC_DISPATCH(run_blend)(source, stride, taps, count, out);
}

void resample_row(const float* source, const TapTable& table, int64_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(run_resample)(source, table, width, out);
}

}  // namespace cnnscope::kernels
#endif
