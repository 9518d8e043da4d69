#include <cmath>
#include <limits>
#include <numbers>

#include "formats/pt2/operators.h"

namespace cnnscope::pt2 {
namespace {

using Limits = std::numeric_limits<float>;

/// What is left of a sum or a product in a type of a few bits.
Expr overflowed(const Call& call, const Expr& y) {
  const ElementTraits traits = traits_of(call.result_type());
  if (call.result_type() == ElementType::boolean) return truth(y);
  return traits.integer && traits.bits <= 16 ? build::wrapped(y, traits.bits, traits.is_signed) : y;
}

template <BinaryOp op>
Results arithmetic(Call& call) {
  const Expr x = call.self();
  return overflowed(call,
                    build::binary(op, x, scaled(call.tensor("other"), call.real("alpha", 1))));
}

Results reversed_subtraction(Call& call) {
  return overflowed(call, call.tensor("other") - scaled(call.self(), call.real("alpha", 1)));
}

Results division(Call& call) {
  const Expr quotient = call.self() / call.tensor("other");
  if (!call.has("rounding_mode") && call.node.name != "floor_divide") return quotient;
  return build::unary(
      quotient,
      {call.choice("rounding_mode", "floor trunc") == 0 ? UnaryOp::floor : UnaryOp::truncate});
}

template <UnaryOp rounding>
Results remainder(Call& call) {
  const Expr x = call.self();
  const Expr y = call.tensor("other");
  return x - build::unary(x / y, {rounding}) * y;
}

Results power(Call& call) {
  const Expr x = call.self();
  const Expr y = call.is_tensor("exponent")
                     ? build::binary(BinaryOp::power, x, call.tensor("exponent"))
                     : raised(x, call.real("exponent"));
  return traits_of(call.result_type()).integer ? build::unary(y, {UnaryOp::round}) : y;
}

template <BinaryOp op, bool swapped = false>
Results combination(Call& call) {
  const Expr x = call.self();
  const Expr y = call.tensor("other");
  return swapped ? build::binary(op, y, x) : build::binary(op, x, y);
}

Results unequal(Call& call) { return 1 - combination<BinaryOp::equal>(call)[0].expr; }

Expr logical_operand(Call& call, std::string_view name) {
  if (call.type(call.find(name)) == ElementType::boolean) return call.tensor(name);
  if (call.result_type() != ElementType::boolean) {
    fail<Unsupported>("works on the bits of integers, which is not supported");
  }
  return truth(call.tensor(name));
}

template <BinaryOp op>
Results logical(Call& call) {
  const Expr x = logical_operand(call, "self");
  const Expr y = build::binary(op, x, logical_operand(call, "other"));
  return op == BinaryOp::equal ? 1 - y : y;
}

Results logical_not(Call& call) { return 1 - logical_operand(call, "self"); }

Results where(Call& call) {
  const Expr condition = call.tensor("condition");
  const Expr x = call.self();
  return build::where(condition, x, call.tensor("other"));
}

Results masked_fill(Call& call) {
  const Expr x = call.self();
  return build::where(call.tensor("mask"), converted(call, "value"), x);
}

Results lerp(Call& call) {
  const Expr x = call.self();
  const Expr distance = call.tensor("end") - x;
  return x + distance * call.tensor("weight");
}

template <BinaryOp op>
Results add_combined(Call& call) {
  const Expr x = call.self();
  const Expr first = scaled(call.tensor("tensor1"), call.real("value", 1));
  return x + build::binary(op, first, call.tensor("tensor2"));
}

Results round_to(Call& call) {
  const float unit = std::pow(10.F, call.real("decimals", 0));
  const Expr y = build::unary(scaled(call.self(), unit), {UnaryOp::round});
  return unit == 1 ? y : y / unit;
}

Expr is_number(const Expr& x) { return build::binary(BinaryOp::equal, x, x); }

Expr is_infinite(const Expr& x) { return above(build::unary(x, {UnaryOp::abs}), Limits::max()); }

Results nan_to_num(Call& call) {
  const Expr x = call.self();
  const auto or_else = [&](const Expr& condition, const char* name, float fallback, const Expr& y) {
    return build::where(condition, build::scalar(call.graph, call.real(name, fallback)), y);
  };
  const Expr y = or_else(above(x, Limits::max()), "posinf", Limits::max(), x);
  return or_else(1 - is_number(x), "nan", 0,
                 or_else(above(x * -1, Limits::max()), "neginf", Limits::lowest(), y));
}

template <Expr (*function)(const Expr&)>
Results of_self(Call& call) {
  return function(call.self());
}

Expr logarithm(const Expr& x) { return build::unary(x, {UnaryOp::log}); }
Expr log2(const Expr& x) { return logarithm(x) * std::numbers::log2e_v<float>; }
Expr log10(const Expr& x) { return logarithm(x) * std::numbers::log10e_v<float>; }
Expr log1p(const Expr& x) { return logarithm(x + 1); }
Expr exp2(const Expr& x) { return build::binary(BinaryOp::power, build::scalar(*x.graph, 2), x); }
Expr expm1(const Expr& x) { return build::unary(x, {UnaryOp::exp}) - 1; }
Expr reciprocal(const Expr& x) { return 1 / x; }
Expr rsqrt(const Expr& x) { return 1 / raised(x, 0.5F); }
Expr square(const Expr& x) { return x * x; }
Expr fraction(const Expr& x) { return x - build::unary(x, {UnaryOp::truncate}); }
Expr radians(const Expr& x) { return x * (std::numbers::pi_v<float> / 180); }
Expr degrees(const Expr& x) { return x * (180 / std::numbers::pi_v<float>); }
Expr is_nan(const Expr& x) { return 1 - is_number(x); }
Expr is_finite(const Expr& x) { return is_number(x) - is_infinite(x); }

Results negate(Call& call) { return overflowed(call, call.self() * -1); }

constexpr Operator kArithmeticOperators[] = {
    {"abs absolute", plain<UnaryOp::abs>},
    {"acos", plain<UnaryOp::acos>},
    {"acosh", plain<UnaryOp::acosh>},
    {"add", arithmetic<BinaryOp::add>},
    {"addcdiv", add_combined<BinaryOp::divide>},
    {"addcmul", add_combined<BinaryOp::multiply>},
    {"asin", plain<UnaryOp::asin>},
    {"asinh", plain<UnaryOp::asinh>},
    {"atan", plain<UnaryOp::atan>},
    {"atan2", combination<BinaryOp::atan2>},
    {"atanh", plain<UnaryOp::atanh>},
    {"ceil", plain<UnaryOp::ceil>},
    {"cos", plain<UnaryOp::cos>},
    {"cosh", plain<UnaryOp::cosh>},
    {"deg2rad", of_self<radians>},
    {"div divide true_divide floor_divide", division},
    {"eq", combination<BinaryOp::equal>},
    {"erf", plain<UnaryOp::erf>},
    {"erfc", plain<UnaryOp::erfc>},
    {"exp", plain<UnaryOp::exp>},
    {"exp2", of_self<exp2>},
    {"expm1", of_self<expm1>},
    {"floor", plain<UnaryOp::floor>},
    {"fmod", remainder<UnaryOp::truncate>},
    {"frac", of_self<fraction>},
    {"ge greater_equal", combination<BinaryOp::less_equal, true>},
    {"gt greater", combination<BinaryOp::less, true>},
    {"isfinite", of_self<is_finite>},
    {"isinf", of_self<is_infinite>},
    {"isnan", of_self<is_nan>},
    {"le less_equal", combination<BinaryOp::less_equal>},
    {"lerp", lerp},
    {"log", plain<UnaryOp::log>},
    {"log10", of_self<log10>},
    {"log1p", of_self<log1p>},
    {"log2", of_self<log2>},
    {"logical_and bitwise_and", logical<BinaryOp::minimum>},
    {"logical_not bitwise_not", logical_not},
    {"logical_or bitwise_or", logical<BinaryOp::maximum>},
    {"logical_xor bitwise_xor", logical<BinaryOp::equal>},
    {"lt less", combination<BinaryOp::less>},
    {"masked_fill", masked_fill},
    {"maximum", combination<BinaryOp::maximum>},
    {"minimum", combination<BinaryOp::minimum>},
    {"mul multiply", arithmetic<BinaryOp::multiply>},
    {"nan_to_num", nan_to_num},
    {"ne not_equal", unequal},
    {"neg negative", negate},
    {"pow", power},
    {"rad2deg", of_self<degrees>},
    {"reciprocal", of_self<reciprocal>},
    {"remainder", remainder<UnaryOp::floor>},
    {"round", round_to},
    {"rsqrt", of_self<rsqrt>},
    {"rsub", reversed_subtraction},
    {"sign sgn", plain<UnaryOp::sign>},
    {"sin", plain<UnaryOp::sin>},
    {"sinh", plain<UnaryOp::sinh>},
    {"sqrt", plain<UnaryOp::sqrt>},
    {"square", of_self<square>},
    {"sub subtract", arithmetic<BinaryOp::subtract>},
    {"tan", plain<UnaryOp::tan>},
    {"trunc fix", plain<UnaryOp::truncate>},
    {"where", where},
};

}  // namespace

std::span<const Operator> arithmetic_operators() { return kArithmeticOperators; }

}  // namespace cnnscope::pt2
