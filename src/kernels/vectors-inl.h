// What every SIMD file shares. Highway includes it once for each instruction set.
#if defined(CNNSCOPE_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CNNSCOPE_VECTORS_INL_H
#undef CNNSCOPE_VECTORS_INL_H
#else
#define CNNSCOPE_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>

// Register tiles only stay in registers if the loops over them are unrolled.
// Instrumenting all those copies would take minutes.
#ifdef CNNSCOPE_SANITIZE
#define CNNSCOPE_UNROLL
#else
#define CNNSCOPE_UNROLL _Pragma("GCC unroll 32")
#endif

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec zeros() { return hn::Zero(kFloats); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vec v, float* to) { hn::StoreU(v, kFloats, to); }

/// sum + a b, in the register that holds `sum`. Left to choose among the instruction's three forms,
/// GCC moves a tile's sums between registers, and then spills some.
HWY_INLINE Vec add_product(Vec sum, Vec a, Vec b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
#else
  return hn::MulAdd(a, b, sum);
#endif
}

/// Asks for a line that may lie outside any array, which is why the address is not a pointer.
HWY_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

/// The same for `count` floats.
HWY_INLINE void prefetch_run(uintptr_t address, int64_t count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += 16) prefetch(address + i * 4);
  // GCC drops calls to a function that does nothing but prefetch.
  asm volatile("");
}

/// Reads floats that may not be aligned even to four bytes, as weights in a mapped file.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_bytes(Tag tag, const void* from) {
#if HWY_TARGET == HWY_SCALAR
  float value = 0;
  std::memcpy(&value, from, sizeof value);
  return hn::Set(tag, value);
#else
  const hn::Repartition<uint8_t, Tag> bytes;
  return hn::BitCast(tag, hn::LoadU(bytes, static_cast<const uint8_t*>(from)));
#endif
}

/// Copies fewer than 16 values. Quicker than memcpy's call, or AVX2's masked store.
HWY_INLINE void copy_few(const void* from, int64_t count, void* to) {
  int64_t done = 0;
  CNNSCOPE_UNROLL
  for (int64_t piece = 32; piece >= 4; piece /= 2) {
    if (piece >= kLanes * 4 || (count * 4 & piece) == 0) continue;
    std::memcpy(static_cast<char*>(to) + done, static_cast<const char*>(from) + done, piece);
    done += piece;
  }
}

/// Reads `count` values, at most a vector, and zeros the other lanes.
HWY_INLINE Vec load_few(const float* from, int64_t count) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#else
  if (count == kLanes) return load(from);
  float lanes[kLanes] = {};
  copy_few(from, count, lanes);
  return load(lanes);
#endif
}

HWY_INLINE void store_few(Vec v, int64_t count, float* to) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(v, hn::FirstN(kFloats, count), kFloats, to);
#else
  float lanes[kLanes];
  store(v, lanes);
  copy_few(lanes, count, to);
#endif
}

/// A whole vector, or the `left` values that remain if they are fewer.
HWY_INLINE Vec load_up_to(const float* from, int64_t left) {
  return HWY_LIKELY(left >= kLanes) ? load(from) : load_few(from, left);
}

HWY_INLINE void store_up_to(Vec v, int64_t left, float* to) {
  if (HWY_LIKELY(left >= kLanes)) return store(v, to);
  store_few(v, left, to);
}

// These keep a NaN in x, as the frameworks do.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
// The instructions return their second operand when either is NaN.
HWY_INLINE Vec at_least(Vec x, Vec low) { return hn::Max(low, x); }
HWY_INLINE Vec at_most(Vec x, Vec high) { return hn::Min(high, x); }
#else
HWY_INLINE Vec at_least(Vec x, Vec low) { return hn::IfThenElse(hn::Lt(x, low), low, x); }
HWY_INLINE Vec at_most(Vec x, Vec high) { return hn::IfThenElse(hn::Gt(x, high), high, x); }
#endif
HWY_INLINE Vec clamped(Vec x, Vec low, Vec high) { return at_most(at_least(x, low), high); }

/// NaN if either is.
HWY_INLINE Vec larger(Vec x, Vec y) {
  return hn::IfThenElse(hn::Or(hn::Gt(y, x), hn::IsNaN(y)), y, x);
}
HWY_INLINE Vec smaller(Vec x, Vec y) {
  return hn::IfThenElse(hn::Or(hn::Lt(y, x), hn::IsNaN(y)), y, x);
}

HWY_INLINE float sum_of_lanes(Vec v) { return hn::GetLane(hn::SumOfLanes(kFloats, v)); }

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
