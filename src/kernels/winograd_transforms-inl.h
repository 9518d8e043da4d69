// Winograd's three transforms along one axis.
#if defined(CNNSCOPE_WINOGRAD_TRANSFORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CNNSCOPE_WINOGRAD_TRANSFORMS_INL_H
#undef CNNSCOPE_WINOGRAD_TRANSFORMS_INL_H
#else
#define CNNSCOPE_WINOGRAD_TRANSFORMS_INL_H
#endif

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

template <int M>
struct Transform;

/// Interpolation at 0, 1, -1 and infinity.
template <>
struct Transform<2> {
  static HWY_INLINE void input(const Vec (&d)[4], Vec (&t)[4]) {
    t[0] = d[0] - d[2];
    t[1] = d[2] + d[1];
    t[2] = d[2] - d[1];
    t[3] = d[3] - d[1];
  }
  static HWY_INLINE void weights(const Vec (&g)[3], Vec (&t)[4]) {
    const Vec even = splat(0.5F) * (g[0] + g[2]);
    t[0] = g[0];
    t[1] = hn::MulAdd(splat(0.5F), g[1], even);
    t[2] = hn::NegMulAdd(splat(0.5F), g[1], even);
    t[3] = g[2];
  }
  static HWY_INLINE void output(const Vec (&t)[4], Vec (&y)[2]) {
    y[0] = t[0] + t[1] + t[2];
    y[1] = t[1] - t[2] + t[3];
  }
};

/// Interpolation at 0, a, -a, b, -b and infinity. These points round several times less than the
/// usual 1 and 2, and their powers are exact in float32.
template <>
struct Transform<4> {
  static constexpr float a = 0.6875F;
  static constexpr float b = 1.5F;
  static constexpr float aa = a * a;
  static constexpr float bb = b * b;

  static HWY_INLINE void input(const Vec (&d)[6], Vec (&t)[6]) {
    const Vec even_a = hn::NegMulAdd(splat(bb), d[2], d[4]);
    const Vec odd_a = hn::NegMulAdd(splat(bb), d[1], d[3]);
    const Vec even_b = hn::NegMulAdd(splat(aa), d[2], d[4]);
    const Vec odd_b = hn::NegMulAdd(splat(aa), d[1], d[3]);
    t[0] = hn::NegMulAdd(splat(aa), hn::NegMulAdd(splat(bb), d[0], d[2]), even_a);
    t[1] = hn::MulAdd(splat(a), odd_a, even_a);
    t[2] = hn::NegMulAdd(splat(a), odd_a, even_a);
    t[3] = hn::MulAdd(splat(b), odd_b, even_b);
    t[4] = hn::NegMulAdd(splat(b), odd_b, even_b);
    t[5] = hn::NegMulAdd(splat(aa), odd_a, hn::NegMulAdd(splat(bb), d[3], d[5]));
  }
  static HWY_INLINE void weights(const Vec (&g)[3], Vec (&t)[6]) {
    const auto pair = [&](float point, float scale, Vec& plus, Vec& minus) HWY_ATTR {
      const Vec even = hn::MulAdd(splat(point * point * scale), g[2], splat(scale) * g[0]);
      plus = hn::MulAdd(splat(point * scale), g[1], even);
      minus = hn::NegMulAdd(splat(point * scale), g[1], even);
    };
    t[0] = splat(1 / (aa * bb)) * g[0];
    pair(a, 1 / (2 * aa * (aa - bb)), t[1], t[2]);
    pair(b, 1 / (2 * bb * (bb - aa)), t[3], t[4]);
    t[5] = g[2];
  }
  static HWY_INLINE void output(const Vec (&t)[6], Vec (&y)[4]) {
    const Vec sum_a = t[1] + t[2];
    const Vec sum_b = t[3] + t[4];
    const Vec odd_a = splat(a) * (t[1] - t[2]);
    const Vec odd_b = t[3] - t[4];
    y[0] = t[0] + sum_a + sum_b;
    y[1] = hn::MulAdd(splat(b), odd_b, odd_a);
    y[2] = hn::MulAdd(splat(bb), sum_b, splat(aa) * sum_a);
    y[3] = hn::MulAdd(splat(bb * b), odd_b, hn::MulAdd(splat(aa), odd_a, t[5]));
  }
};

/// Applies one of those transforms: read(i) gives its values, and write(i, value) takes the
/// results.
template <int In, int Out, void (*kTransform)(const Vec (&)[In], Vec (&)[Out]), class Read,
          class Write>
HWY_INLINE void transform_line(const Read& read, const Write& write) {
  Vec in[In];
  Vec out[Out];
  CNNSCOPE_UNROLL
  for (int i = 0; i < In; ++i) in[i] = read(i);
  kTransform(in, out);
  CNNSCOPE_UNROLL
  for (int i = 0; i < Out; ++i) write(i, out[i]);
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
