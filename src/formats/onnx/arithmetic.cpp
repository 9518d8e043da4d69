#include <algorithm>
#include <limits>

#include "core/shape.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

/// Wraps on overflow, as ONNX's integers do.
std::optional<int64_t> exactly(BinaryOp op, int64_t x, int64_t y) {
  const auto a = static_cast<uint64_t>(x);
  const auto b = static_cast<uint64_t>(y);
  switch (op) {
    case BinaryOp::add:
      return a + b;
    case BinaryOp::subtract:
      return a - b;
    case BinaryOp::multiply:
      return a * b;
    case BinaryOp::divide:
      if (y == 0) fail("divides an integer by zero");
      return y == -1 ? static_cast<int64_t>(0 - a) : x / y;
    case BinaryOp::maximum:
      return std::max(x, y);
    case BinaryOp::minimum:
      return std::min(x, y);
    case BinaryOp::equal:
      return x == y;
    case BinaryOp::less:
      return x < y;
    case BinaryOp::less_equal:
      return x <= y;
    default:
      return {};
  }
}

std::optional<Value> combined_exactly(BinaryOp op, const Value& x, const Value& y) {
  if (!x.is_shape_like() || !y.is_shape_like() || !exactly(op, 1, 1)) return {};
  const Shape shape = broadcast_shapes(x.expr.shape(), y.expr.shape());
  const Shape x_strides = broadcast_strides(x.expr.shape(), shape);
  const Shape y_strides = broadcast_strides(y.expr.shape(), shape);
  const Integers xs = x.integers();
  const Integers ys = y.integers();
  Integers values(element_count(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = exactly(op, xs[offset_of(i, shape, x_strides)], ys[offset_of(i, shape, y_strides)])
                    .value_or(0);
  }
  return integer_value(*x.expr.graph, shape, std::move(values), x.type);
}

/// Before opset 7, "axis" says where the second operand's axes line up with the first's.
Value second_operand(Call& call, int first_rank) {
  const Value& y = call.value(1);
  if (!call.has("axis")) return y;
  Shape shape = y.expr.shape();
  shape.resize(std::max(first_rank - call.axis(0, first_rank), y.expr.rank()), 1);
  return reshaped(y, shape);
}

template <BinaryOp op>
Results arithmetic(Call& call) {
  const Value& x = call.value(0);
  return wrapped(combined(op, x, second_operand(call, x.expr.rank())));
}

template <BinaryOp op, bool swapped = false>
Results comparison(Call& call) {
  const Value& x = call.value(0);
  const Value y = second_operand(call, x.expr.rank());
  return Value((swapped ? combined(op, y, x) : combined(op, x, y)).expr, ElementType::boolean);
}

template <BinaryOp op>
Results variadic(Call& call) {
  Value result = call.value(0);
  for (size_t i = 1; i < call.input_count(); ++i) result = combined(op, result, call.value(i));
  return result;
}

Results mean(Call& call) {
  return variadic<BinaryOp::add>(call)[0].expr / static_cast<float>(call.input_count());
}

Results power(Call& call) {
  const Value& x = call.value(0);
  const Expr y =
      build::binary(BinaryOp::power, x.floats(), second_operand(call, x.expr.rank()).floats());
  // An integer power is whole, and must not be truncated from just below that.
  if (x.is_integer() && call.setting(1).is_integer()) return build::unary(y, {UnaryOp::round});
  return x.is_integer() ? build::unary(y * (1 + 0x1p-22F), {UnaryOp::truncate}) : y;
}

Results modulo(Call& call) {
  using enum BinaryOp;
  const Value& x = call.value(0);
  const Value& y = call.value(1);
  Value quotient = combined(divide, x, y);
  if (!x.is_integer()) quotient.expr = build::unary(quotient.expr, {UnaryOp::truncate});
  Value multiple = combined(multiply, quotient, y);
  // Nothing is taken off for an infinite divisor, although zero times it is not a number.
  if (!x.is_integer()) multiple.expr = build::binary(keep_if, multiple.expr, quotient.expr);
  const Value rest = combined(subtract, x, multiple);
  if (call.flag("fmod")) return rest;
  const Expr signs = build::unary(rest.expr, {UnaryOp::sign}) * y.floats();
  const Expr differs = build::binary(less, signs, build::scalar(call.graph, 0));
  const Value correction = x.is_integer() ? combined(multiply, y, {differs, y.type})
                                          : Value(build::binary(keep_if, y.floats(), differs));
  return combined(add, rest, correction);
}

Results negate(Call& call) {
  const Value& x = call.value(0);
  return wrapped(combined(BinaryOp::multiply, x, {build::scalar(call.graph, -1), x.type}));
}

Results absolute(Call& call) {
  return wrapped({build::unary(call.input(0), {UnaryOp::abs}), call.setting(0).type});
}

Results reciprocal(Call& call) { return 1 / call.input(0); }

Results logical_not(Call& call) { return 1 - call.input(0); }

Results logical_xor(Call& call) { return 1 - comparison<BinaryOp::equal>(call)[0].expr; }

Results is_nan(Call& call) {
  return Value(1 - build::binary(BinaryOp::equal, call.input(0), call.input(0)),
               ElementType::boolean);
}

Results is_infinite(Call& call) {
  const auto detect = [&](std::string_view name, float sign) {
    const Expr endless = build::scalar(call.graph, sign * std::numeric_limits<float>::infinity());
    return build::binary(BinaryOp::equal, call.input(0), endless) * (call.flag(name, true) ? 1 : 0);
  };
  return Value(detect("detect_positive", 1) + detect("detect_negative", -1), ElementType::boolean);
}

Results where(Call& call) {
  const Expr condition = call.input(0);
  const Value choices[] = {call.value(1), call.value(2)};
  return moved(choices, [&](std::span<const Expr> parts) {
    return build::where(condition, parts[0], parts[1]);
  });
}

constexpr std::string_view kOldBroadcast = "axis broadcast";
constexpr Operator kArithmeticOperators[] = {
    {"Abs", absolute},
    {"Acos", plain<UnaryOp::acos>},
    {"Acosh", plain<UnaryOp::acosh>},
    {"Add", arithmetic<BinaryOp::add>, kOldBroadcast},
    {"And", comparison<BinaryOp::minimum>, kOldBroadcast},
    {"Asin", plain<UnaryOp::asin>},
    {"Asinh", plain<UnaryOp::asinh>},
    {"Atan", plain<UnaryOp::atan>},
    {"Atanh", plain<UnaryOp::atanh>},
    {"Ceil", plain<UnaryOp::ceil>},
    {"Cos", plain<UnaryOp::cos>},
    {"Cosh", plain<UnaryOp::cosh>},
    {"Div", arithmetic<BinaryOp::divide>, kOldBroadcast},
    {"Equal", comparison<BinaryOp::equal>, kOldBroadcast},
    {"Erf", plain<UnaryOp::erf>},
    {"Exp", plain<UnaryOp::exp>},
    {"Floor", plain<UnaryOp::floor>},
    {"Greater", comparison<BinaryOp::less, true>, kOldBroadcast},
    {"GreaterOrEqual", comparison<BinaryOp::less_equal, true>},
    {"IsInf", is_infinite, "detect_negative detect_positive"},
    {"IsNaN", is_nan},
    {"Less", comparison<BinaryOp::less>, kOldBroadcast},
    {"LessOrEqual", comparison<BinaryOp::less_equal>},
    {"Log", plain<UnaryOp::log>},
    {"Max", variadic<BinaryOp::maximum>},
    {"Mean", mean},
    {"Min", variadic<BinaryOp::minimum>},
    {"Mod", modulo, "fmod"},
    {"Mul", arithmetic<BinaryOp::multiply>, kOldBroadcast},
    {"Neg", negate},
    {"Not", logical_not},
    {"Or", comparison<BinaryOp::maximum>, kOldBroadcast},
    {"Pow", power, kOldBroadcast},
    {"Reciprocal", reciprocal},
    {"Round", plain<UnaryOp::round>},
    {"Sign", plain<UnaryOp::sign>},
    {"Sin", plain<UnaryOp::sin>},
    {"Sinh", plain<UnaryOp::sinh>},
    {"Sqrt", plain<UnaryOp::sqrt>},
    {"Sub", arithmetic<BinaryOp::subtract>, kOldBroadcast},
    {"Sum", variadic<BinaryOp::add>},
    {"Tan", plain<UnaryOp::tan>},
    {"Where", where},
    {"Xor", logical_xor, kOldBroadcast},
};

}  // namespace

std::span<const Operator> arithmetic_operators() { return kArithmeticOperators; }

Value combined(BinaryOp op, const Value& x, const Value& y) {
  if (auto exact = combined_exactly(op, x, y)) return *std::move(exact);
  const Expr result = build::binary(op, x.floats(), y.floats());
  const bool truncates = op == BinaryOp::divide && x.is_integer();
  return {truncates ? build::unary(result, {UnaryOp::truncate}) : result, x.type};
}

Value wrapped(const Value& x) {
  const ElementTraits traits = traits_of(x.type);
  if (!traits.integer || traits.bits > 16) return x;
  return {build::wrapped(x.expr, traits.bits, traits.is_signed), x.type};
}

}  // namespace cnnscope::onnx
