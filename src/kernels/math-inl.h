// Functions that activations are made of. Unlike Highway's own, they hold for every input,
// infinities and NaN included.
#if defined(CNNSCOPE_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CNNSCOPE_MATH_INL_H
#undef CNNSCOPE_MATH_INL_H
#else
#define CNNSCOPE_MATH_INL_H
#endif

#include <numbers>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

HWY_INLINE Vec square(Vec x) { return x * x; }

HWY_INLINE Vec sign(Vec x) {
  return hn::IfThenElse(hn::Abs(x) > zeros(), hn::CopySign(splat(1), x), x);
}

/// c[0] + c[1] x + c[2] x^2 + ...
template <size_t N>
HWY_INLINE Vec polynomial(Vec x, const float (&c)[N]) {
  Vec sum = splat(c[N - 1]);
  CNNSCOPE_UNROLL
  for (size_t i = N - 1; i > 0; --i) sum = hn::MulAdd(sum, x, splat(c[i - 1]));
  return sum;
}

/// (exp(x) - 1) / x by its Taylor series, for |x| up to ln(2) / 2.
HWY_INLINE Vec exp_series(Vec x) {
  return polynomial(x, {1.F, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720});
}

/// exp(x) = 2^n exp(x - n ln 2). Results below 2e-38 become 0.
HWY_INLINE Vec exponential(Vec x) {
  const hn::RebindToUnsigned<Floats> bits;
  x = clamped(x, splat(-87.5F), splat(89));
  // Adding 1.5 * 2^23 rounds to a whole number, which lands in the low bits. With 126 more, those
  // are the exponent of 2^(n - 1), which unlike 2^n stays finite up to the largest float.
  const Vec shift = splat(12582912.F + 126);
  const Vec shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), shift);
  const Vec n = shifted - shift;
  // ln 2 in two parts, the first with so few bits that n times it is exact.
  const Vec rest =
      hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
  const Vec half_power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
  return hn::MulAdd(exp_series(rest), rest + rest, splat(2)) * half_power;
}

HWY_INLINE Vec exp_minus_one(Vec x) {
  return hn::IfThenElse(hn::Abs(x) < splat(0.3F), x * exp_series(x), exponential(x) - splat(1));
}

/// 1 / (1 + exp(-x)), with an exponential that may overflow and flush, and so takes fewer steps.
HWY_INLINE Vec sigmoid(Vec x) {
  const hn::RebindToUnsigned<Floats> bits;
  x = clamped(x, splat(-89), splat(88));
  const Vec shift = splat(12582912.F + 127);
  const Vec shifted = hn::NegMulAdd(x, splat(std::numbers::log2e_v<float>), shift);
  const Vec rest = hn::MulAdd(shifted - shift, splat(std::numbers::ln2_v<float>), x);
  const Vec power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(bits, shifted)));
  // A minimax fit of exp(-rest), within 1e-7.
  const Vec series = polynomial(
      rest, {1.F, -0.999999707F, 0.499991495F, -0.166676362F, 0.0418979326F, -0.00829031502F});
  return splat(1) / hn::MulAdd(series, power, splat(1));
}

HWY_INLINE Vec swish(Vec x) { return x * sigmoid(x); }

HWY_INLINE Vec hard_swish(Vec x) {
  return x * clamped(hn::MulAdd(x, splat(1.0F / 6), splat(0.5F)), zeros(), splat(1));
}

/// The slope of x sigmoid(u), where u has slope `du`.
HWY_INLINE Vec gated_slope(Vec x, Vec u, Vec du) {
  const Vec gate = sigmoid(u);
  return gate * hn::MulAdd(x * du, splat(1) - gate, splat(1));
}

HWY_INLINE Vec hyperbolic_tangent(Vec x) {
  const Vec e = exp_minus_one(splat(-2) * hn::Abs(x));
  return hn::CopySign(e / (e + splat(2)), x);
}

/// max(x, 0) + log(1 + e), with e = exp(-|x|) and log(1 + e) = 2 atanh(e / (2 + e)).
HWY_INLINE Vec softplus(Vec x) {
  const Vec e = exponential(hn::Neg(hn::Abs(x)));
  const Vec z = e / (e + splat(2));
  const Vec series =
      polynomial(z * z, {2.F, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9, 2.F / 11, 2.F / 13});
  return hn::MulAdd(z, series, hn::IfThenZeroElse(x < zeros(), x));
}

/// With e = exp(x), this is (e^2 + 2e) / (e^2 + 2e + 2). It is 1 long before x is 20.
HWY_INLINE Vec tanh_softplus(Vec x) {
  const Vec e = exponential(smaller(x, splat(20)));
  const Vec n = e * (e + splat(2));
  return n / (n + splat(2));
}

/// erfc(|x|) within 1.5e-7: Abramowitz and Stegun, formula 7.1.26.
HWY_INLINE Vec error_tail(Vec x) {
  const Vec t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1));
  return t *
         polynomial(t, {0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F}) *
         exponential(hn::Neg(x * x));
}

/// A minimax fit, within 4e-7 as float32 computes it. It passes 1 just before x is 4.
HWY_INLINE Vec error_function(Vec x) {
  x = clamped(x, splat(-4), splat(4));
  const Vec above = polynomial(x * x, {1.12837911F, 0.193545833F, 0.0531018525F, 3.88337858e-3F,
                                       2.84566951e-4F, 1.98677958e-6F});
  const Vec below = polynomial(
      x * x, {1.F, 0.504858077F, 0.115350321F, 0.0152073195F, 1.18558004e-3F, 3.74201991e-5F});
  return clamped(x * above / below, splat(-1), splat(1));
}

/// The standard normal distribution function.
HWY_INLINE Vec normal_below(Vec x) {
  const Vec tail = splat(0.5F) * error_tail(x * splat(1 / std::numbers::sqrt2_v<float>));
  return hn::IfThenElse(x < zeros(), tail, splat(1) - tail);
}

constexpr float kNormalPeak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;

HWY_INLINE Vec normal_density(Vec x) {
  return splat(kNormalPeak) * exponential(splat(-0.5F) * x * x);
}

/// GELU's tanh form is x sigmoid(u), for this u.
HWY_INLINE Vec gelu_logit(Vec x) {
  return x * polynomial(x * x, {4 * kNormalPeak, 4 * kNormalPeak * 0.044715F});
}
HWY_INLINE Vec gelu_logit_slope(Vec x) {
  return polynomial(x * x, {4 * kNormalPeak, 12 * kNormalPeak * 0.044715F});
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
