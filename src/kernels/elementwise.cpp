#include "kernels/elementwise.h"

#include <cmath>
#include <numbers>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

template <class Function>
HWY_INLINE void map_values(const float* x, int64_t count, float* out, const Function& function) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(function(load(x + i)), out + i);
  if (i < count) store_few(function(load_few(x + i, count - i)), count - i, out + i);
}

// Each function of `x` below is followed by its slope.
#define CNNSCOPE_MAP(expression) \
  map_values(values, count, out, [&]([[maybe_unused]] Vec x) HWY_ATTR { return expression; })
#define CNNSCOPE_CASE(op, value, slope) \
  case UnaryOp::op:                     \
    return function.derivative ? CNNSCOPE_MAP(slope) : CNNSCOPE_MAP(value)
// The standard library's function of the same name, one value at a time.
#define CNNSCOPE_RARE_CASE(op, slope) \
  case UnaryOp::op:                   \
    return each([&](float x) { return function.derivative ? (slope) : std::op(x); })

void run_unary(const UnaryFunction& function, const float* values, int64_t count, float* out) {
  const Vec a = splat(function.a);
  const Vec b = splat(function.b);
  const Vec zero = zeros();
  const Vec one = splat(1);
  const Vec half = splat(0.5F);
  const Vec sixth = splat(1.0F / 6);
  const auto between = [&](Vec x, Vec low, Vec high, Vec inside) HWY_ATTR {
    return hn::IfThenElseZero(hn::And(x > low, x < high), inside);
  };
  // For the few functions that networks hardly use.
  const auto each = [&](auto scalar) {
    for (int64_t i = 0; i < count; ++i) out[i] = scalar(values[i]);
  };
  switch (function.op) {
    CNNSCOPE_CASE(clamp, clamped(x, a, b), between(x, a, b, one));
    CNNSCOPE_CASE(leaky_relu, hn::IfThenElse(x > zero, x, a * x), hn::IfThenElse(x > zero, one, a));
    CNNSCOPE_CASE(elu, b * hn::IfThenElse(x > zero, x, a * exp_minus_one(x)),
                  b * hn::IfThenElse(x > zero, one, a * exponential(x)));
    CNNSCOPE_CASE(hard_sigmoid, clamped(a * x + b, zero, one), between(a * x + b, zero, one, a));
    CNNSCOPE_CASE(hard_swish, hard_swish(x),
                  hn::IfThenElse(x >= splat(3), one,
                                 hn::IfThenElseZero(x > splat(-3), (x + x) * sixth + half)));
    CNNSCOPE_CASE(sigmoid, sigmoid(x), sigmoid(x) * sigmoid(hn::Neg(x)));
    CNNSCOPE_CASE(swish, swish(x), gated_slope(x, x, one));
    CNNSCOPE_CASE(gelu, x * normal_below(x), normal_below(x) + x * normal_density(x));
    CNNSCOPE_CASE(gelu_tanh, x * sigmoid(gelu_logit(x)),
                  gated_slope(x, gelu_logit(x), gelu_logit_slope(x)));
    CNNSCOPE_CASE(mish, x * tanh_softplus(x),
                  tanh_softplus(x) + x * sigmoid(x) * (one - square(tanh_softplus(x))));
    CNNSCOPE_CASE(softplus, softplus(x), sigmoid(x));
    CNNSCOPE_CASE(tanh, hyperbolic_tangent(x), one - square(hyperbolic_tangent(x)));
    CNNSCOPE_CASE(erf, error_function(x),
                  splat(2 * std::numbers::inv_sqrtpi_v<float>) * exponential(hn::Neg(x * x)));
    CNNSCOPE_CASE(exp, exponential(x), exponential(x));
    CNNSCOPE_CASE(sqrt, hn::Sqrt(x), half / hn::Sqrt(x));
    CNNSCOPE_CASE(abs, hn::Abs(x), sign(x));
    CNNSCOPE_CASE(sign, sign(x), zero);
    CNNSCOPE_CASE(floor, hn::Floor(x), zero);
    CNNSCOPE_CASE(ceil, hn::Ceil(x), zero);
    CNNSCOPE_CASE(truncate, hn::Trunc(x), zero);
    // Adding a whole half would carry the value just below it up to 1.
    CNNSCOPE_CASE(round_away, hn::Trunc(x + hn::CopySign(splat(0.49999997F), x)), zero);
    case UnaryOp::round:
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
      // Highway's emulation rounds the largest value below a half upwards.
      return each([&](float x) { return function.derivative ? 0 : std::nearbyint(x); });
#else
      return function.derivative ? CNNSCOPE_MAP(zero) : CNNSCOPE_MAP(hn::Round(x));
#endif
      CNNSCOPE_RARE_CASE(log, 1 / x);
      CNNSCOPE_RARE_CASE(erfc, -2 * std::numbers::inv_sqrtpi_v<float> * std::exp(-x * x));
      CNNSCOPE_RARE_CASE(sin, std::cos(x));
      CNNSCOPE_RARE_CASE(cos, -std::sin(x));
      CNNSCOPE_RARE_CASE(tan, 1 + std::tan(x) * std::tan(x));
      CNNSCOPE_RARE_CASE(asin, 1 / std::sqrt((1 - x) * (1 + x)));
      CNNSCOPE_RARE_CASE(acos, -1 / std::sqrt((1 - x) * (1 + x)));
      CNNSCOPE_RARE_CASE(atan, 1 / (1 + x * x));
      CNNSCOPE_RARE_CASE(sinh, std::cosh(x));
      CNNSCOPE_RARE_CASE(cosh, std::sinh(x));
      CNNSCOPE_RARE_CASE(asinh, 1 / std::hypot(x, 1.F));
      CNNSCOPE_RARE_CASE(acosh, 1 / std::sqrt((x - 1) * (x + 1)));
      CNNSCOPE_RARE_CASE(atanh, 1 / ((1 - x) * (1 + x)));
  }
}

template <class Function>
HWY_INLINE void zip_values(Operand x, Operand y, int64_t count, float* out, int64_t rows,
                           const Function& function) {
  for (; rows > 0; --rows, x.values += x.row_stride, y.values += y.row_stride, out += count) {
    const Vec first_x = splat(x.values[0]);
    const Vec first_y = splat(y.values[0]);
    for (int64_t i = 0; i < count; i += kLanes) {
      const int64_t left = count - i;
      store_up_to(function(x.repeated ? first_x : load_up_to(x.values + i, left),
                           y.repeated ? first_y : load_up_to(y.values + i, left)),
                  left, out + i);
    }
  }
}

#define CNNSCOPE_ZIP(expression)            \
  zip_values(left, right, count, out, rows, \
             [&](Vec x, [[maybe_unused]] Vec y) HWY_ATTR { return expression; })

void run_binary(BinaryOp op, Operand left, Operand right, int64_t count, float* out, int64_t rows) {
  const Vec one = splat(1);
  const auto each = [&](auto scalar) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < count; ++i) {
        *out++ = scalar(left.values[row * left.row_stride + (left.repeated ? 0 : i)],
                        right.values[row * right.row_stride + (right.repeated ? 0 : i)]);
      }
    }
  };
  switch (op) {
    case BinaryOp::add:
      return CNNSCOPE_ZIP(x + y);
    case BinaryOp::subtract:
      return CNNSCOPE_ZIP(x - y);
    case BinaryOp::multiply:
      return CNNSCOPE_ZIP(x * y);
    case BinaryOp::divide:
      return CNNSCOPE_ZIP(x / y);
    case BinaryOp::maximum:
      return CNNSCOPE_ZIP(larger(x, y));
    case BinaryOp::minimum:
      return CNNSCOPE_ZIP(smaller(x, y));
    case BinaryOp::equal:
      return CNNSCOPE_ZIP(hn::IfThenElseZero(x == y, one));
    case BinaryOp::less:
      return CNNSCOPE_ZIP(hn::IfThenElseZero(x < y, one));
    case BinaryOp::less_equal:
      return CNNSCOPE_ZIP(hn::IfThenElseZero(x <= y, one));
    case BinaryOp::prelu:
      return CNNSCOPE_ZIP(hn::IfThenElse(x > zeros(), x, x * y));
    case BinaryOp::keep_if:
      return CNNSCOPE_ZIP(hn::IfThenZeroElse(y == zeros(), x));
    case BinaryOp::keep_unless:
      return CNNSCOPE_ZIP(hn::IfThenElseZero(y == zeros(), x));
    case BinaryOp::power:
      // Each row's exponent may be another, and must be treated as it would be alone.
      if (rows > 1 && right.row_stride != 0) {
        for (; rows > 0; --rows, left.values += left.row_stride, right.values += right.row_stride) {
          run_binary(op, left, right, count, std::exchange(out, out + count), 1);
        }
        return;
      }
      if (right.repeated && right.values[0] == 2) return CNNSCOPE_ZIP(x * x);
      if (right.repeated && right.values[0] == 3) return CNNSCOPE_ZIP(x * x * x);
      return each([](float x, float y) { return std::pow(x, y); });
    case BinaryOp::atan2:
      return each([](float x, float y) { return std::atan2(x, y); });
  }
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_unary);
HWY_EXPORT(run_binary);

void apply_unary(const UnaryFunction& function, const float* x, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(run_unary)(function, x, count, out);
}

void apply_binary(BinaryOp op, Operand x, Operand y, int64_t count, float* out, int64_t rows) {
  HWY_DYNAMIC_DISPATCH(run_binary)(op, x, y, count, out, rows);
}

}  // namespace cnnscope::kernels
#endif
