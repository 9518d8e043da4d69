#include "kernels/resample.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/resample.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

/// V vectors, or with kFew the `few` values of one.
template <int V, bool kFew = false>
HWY_INLINE void blend_vectors(const float* source, int64_t stride, std::span<const Tap> taps,
                              float* out, int64_t few = 0) {
  const auto read = [&](const Tap& tap, int v) HWY_ATTR {
    return load_up_to(source + tap.index * stride + v * kLanes, kFew ? few : kLanes);
  };
  Vec sums[V];
  CNNSCOPE_UNROLL
  for (int v = 0; v < V; ++v) {
    sums[v] = taps.empty() ? zeros() : splat(taps[0].weight) * read(taps[0], v);
  }
  for (size_t tap = 1; tap < taps.size(); ++tap) {
    CNNSCOPE_UNROLL
    for (int v = 0; v < V; ++v) {
      sums[v] = hn::MulAdd(splat(taps[tap].weight), read(taps[tap], v), sums[v]);
    }
  }
  CNNSCOPE_UNROLL
  for (int v = 0; v < V; ++v) store_up_to(sums[v], kFew ? few : kLanes, out + v * kLanes);
}

void run_blend(const float* source, int64_t stride, std::span<const Tap> taps, int64_t count,
               float* out) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes)
    blend_vectors<4>(source + i, stride, taps, out + i);
  for (; i < count; i += kLanes)
    blend_vectors<1, true>(source + i, stride, taps, out + i, count - i);
}

/// For positions of at most a few vectors, where a loop over them would cost more than the sums.
template <int V, bool kFew = false>
void resample_narrow(const float* source, const TapTable& table, int64_t width, float* out) {
  for (int64_t i = 0, outputs = table.outputs(); i < outputs; ++i, out += width) {
    blend_vectors<V, kFew>(source, kFew ? width : V * kLanes, table[i], out, width);
  }
}

void run_resample(const float* source, const TapTable& table, int64_t width, float* out) {
  if (width == 8 * kLanes) return resample_narrow<8>(source, table, width, out);
  if (width == 4 * kLanes) return resample_narrow<4>(source, table, width, out);
  if (width == 3 * kLanes) return resample_narrow<3>(source, table, width, out);
  if (width == 2 * kLanes) return resample_narrow<2>(source, table, width, out);
  if (width > 1 && width <= kLanes) return resample_narrow<1, true>(source, table, width, out);
  const int64_t outputs = table.outputs();
  if (width > 1) {
    for (int64_t i = 0; i < outputs; ++i)
      run_blend(source, width, table[i], width, out + i * width);
    return;
  }
  for (int64_t i = 0; i < outputs; ++i) {
    float sum = 0;
    for (const Tap& tap : table[i]) sum += tap.weight * source[tap.index];
    out[i] = sum;
  }
}

void run_widen(const uint8_t* bytes, int64_t count, float* out) {
  const hn::Rebind<uint8_t, Floats> narrow;
  const hn::RebindToSigned<Floats> wide;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    store(hn::ConvertTo(kFloats, hn::PromoteTo(wide, hn::LoadU(narrow, bytes + i))), out + i);
  std::copy(bytes + i, bytes + count, out + i);
}

void run_round(float* values, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vec value = hn::Min(hn::Max(load_up_to(values + i, count - i), zeros()), splat(255));
    // Adding a half first would itself round, just under a half.
    const Vec halves = hn::Floor(value + value);
    store_up_to(hn::Floor((halves + splat(1)) * splat(0.5F)), count - i, values + i);
  }
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_blend);
HWY_EXPORT(run_resample);
HWY_EXPORT(run_widen);
HWY_EXPORT(run_round);

void blend_rows(const float* source, int64_t stride, std::span<const Tap> taps, int64_t count,
                float* out) {
  HWY_DYNAMIC_DISPATCH(run_blend)(source, stride, taps, count, out);
}

void resample_row(const float* source, const TapTable& table, int64_t width, float* out) {
  HWY_DYNAMIC_DISPATCH(run_resample)(source, table, width, out);
}

void widen_bytes(const uint8_t* bytes, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(run_widen)(bytes, count, out);
}

void round_to_bytes(float* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(run_round)(values, count);
}

}  // namespace cnnscope::kernels
#endif
