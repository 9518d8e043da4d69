#include "core/shape.h"
#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

using build::binary;
using build::unary;

template <BinaryOp op>
Expr of_two(const Expr& /*first*/, Call& call) {
  return binary(op, call.tensor("x"), call.tensor("y"));
}

template <BinaryOp op>
Expr of_two_swapped(const Expr& x, Call& call) {
  return binary(op, call.tensor("y"), x);
}

Expr floor_quotient(const Expr& x, const Expr& y) { return unary(x / y, {UnaryOp::floor}); }

/// The axes that a reduction runs over: all of them, unless it says otherwise.
Axes reduced_axes(const Expr& x, Call& call) {
  if (!call.given("axis")) return identity_order(x.rank());
  return sorted_axes(call.computed("axis"), x.rank());
}

template <ReduceOp op>
Expr reduction(const Expr& x, Call& call) {
  call.ignore("dtype output_type");
  const bool picks = op == ReduceOp::argmax || op == ReduceOp::argmin;
  if (picks && !call.given("axis")) call.reject("axis");
  const Axes axes = reduced_axes(x, call);
  const bool keep = call.flag("keepdims", false);
  Expr y = axes.empty() ? x : build::reduce(op, x, axes, keep);
  if (!call.given("initial")) return y;
  if (op != ReduceOp::maximum && op != ReduceOp::minimum) call.reject("initial");
  return binary(op == ReduceOp::maximum ? BinaryOp::maximum : BinaryOp::minimum, y,
                call.tensor("initial"));
}

Expr variance_of(const Expr& x, Call& call) {
  const Axes axes = reduced_axes(x, call);
  const Expr centred = x - build::reduce(ReduceOp::mean, x, axes, true);
  return build::reduce(ReduceOp::mean, centred * centred, axes, call.flag("keepdims", false));
}

Expr clip(const Expr& x, Call& call) {
  if (call.get("x_min").is_number() && call.get("x_max").is_number()) {
    return unary(x, {UnaryOp::clamp, call.number("x_min"), call.number("x_max")});
  }
  const Expr raised = call.given("x_min") ? binary(BinaryOp::maximum, x, call.tensor("x_min")) : x;
  return call.given("x_max") ? binary(BinaryOp::minimum, raised, call.tensor("x_max")) : raised;
}

/// Values stay float32: a cast keeps only its rounding to whole numbers or to truth values.
Expr cast(const Expr& x, Call& call) {
  call.require_off("Truncate");
  const std::string_view type = call.choice(
      "dtype", {"float32", "float16", "bfloat16", "float64", "float", "half", "double", "bool",
                "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32"});
  if (type == "bool") return 1 - is_zero(x);
  return type.find("int") == type.npos ? x : unary(x, {UnaryOp::truncate});
}

Expr matrix_product(const Expr& x, Call& call) {
  call.ignore("a_is_sparse b_is_sparse output_type grad_a grad_b");
  const auto turned = [&](const Expr& matrix, std::string_view transpose,
                          std::string_view adjoint) {
    const bool transposed = call.flag(transpose, false);
    return call.flag(adjoint, false) || transposed ? build::move_axis(matrix, -1, -2) : matrix;
  };
  return build::matmul(turned(x, "transpose_a", "adjoint_a"),
                       turned(call.tensor("y"), "transpose_b", "adjoint_b"));
}

Expr add_bias(const Expr& x, Call& call) {
  const bool first = call.choice("data_format", {"NHWC", "NCHW"}) == "NCHW";
  return x + build::along_axis(call.tensor("bias"), first ? 1 : -1, x.rank());
}

Expr sum_of_all(const Expr& /*first*/, Call& call) {
  const std::vector<Expr> terms = call.inputs();
  Expr sum = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) sum = sum + terms[i];
  return sum;
}

Expr einsum_of_two(const Expr& /*first*/, Call& call) {
  if (!call.given("y")) call.reject("y");
  return einsum(call.get("subscripts").text, call.tensor("x"), call.tensor("y"));
}

constexpr std::string_view kPair = "x|x1|a y|x2|b";
constexpr std::string_view kReduction =
    "x|input_tensor|input axis|reduction_indices|dimension keepdims|keep_dims";

}  // namespace

std::span<const OperationRow> math_operations() {
  static constexpr OperationRow kRows[] = {
      {"Add tf.math.add tf.__operators__.add raw.Add raw.AddV2", kPair, of_two<BinaryOp::add>},
      {"Subtract tf.math.subtract raw.Sub", kPair, of_two<BinaryOp::subtract>},
      {"Multiply tf.math.multiply tf.math.scalar_mul raw.Mul", "x|x1 y|x2|scalar",
       of_two<BinaryOp::multiply>},
      {"Divide TrueDivide tf.math.truediv tf.math.divide tf.realdiv raw.RealDiv", kPair,
       of_two<BinaryOp::divide>},
      {"Maximum tf.math.maximum raw.Maximum LogicalOr tf.math.logical_or", kPair,
       of_two<BinaryOp::maximum>},
      {"Minimum tf.math.minimum raw.Minimum LogicalAnd tf.math.logical_and", kPair,
       of_two<BinaryOp::minimum>},
      {"Power tf.math.pow raw.Pow", kPair, of_two<BinaryOp::power>},
      {"Equal tf.math.equal", kPair, of_two<BinaryOp::equal>},
      {"Less tf.math.less raw.Less", kPair, of_two<BinaryOp::less>},
      {"LessEqual tf.math.less_equal raw.LessEqual", kPair, of_two<BinaryOp::less_equal>},
      {"Greater tf.math.greater raw.Greater", kPair, of_two_swapped<BinaryOp::less>},
      {"GreaterEqual tf.math.greater_equal raw.GreaterEqual", kPair,
       of_two_swapped<BinaryOp::less_equal>},
      {"NotEqual tf.math.not_equal", kPair,
       [](const Expr& x, Call& call) { return 1 - of_two<BinaryOp::equal>(x, call); }},
      {"LogicalNot tf.math.logical_not", "x", [](const Expr& x, Call&) { return is_zero(x); }},
      {"FloorDivide tf.math.floordiv tf.floor_div raw.FloorDiv", kPair,
       [](const Expr& x, Call& call) { return floor_quotient(x, call.tensor("y")); }},
      {"Mod tf.math.floormod raw.FloorMod", kPair,
       [](const Expr& x, Call& call) {
         const Expr y = call.tensor("y");
         return x - floor_quotient(x, y) * y;
       }},
      {"DivideNoNan tf.math.divide_no_nan raw.DivNoNan", kPair,
       [](const Expr& x, Call& call) {
         const Expr y = call.tensor("y");
         return binary(BinaryOp::keep_if, x / y, y);
       }},
      {"tf.math.squared_difference raw.SquaredDifference", kPair,
       [](const Expr& x, Call& call) {
         const Expr difference = x - call.tensor("y");
         return difference * difference;
       }},
      {"tf.math.add_n raw.AddN", "x|inputs", sum_of_all},
      {"tf.nn.bias_add raw.BiasAdd", "x|value bias data_format", add_bias},
      {"Negative tf.math.negative raw.Neg", "x", [](const Expr& x, Call&) { return x * -1; }},
      {"Square tf.math.square raw.Square", "x", [](const Expr& x, Call&) { return x * x; }},
      {"Reciprocal tf.math.reciprocal raw.Reciprocal", "x",
       [](const Expr& x, Call&) { return 1 / x; }},
      {"Rsqrt tf.math.rsqrt raw.Rsqrt", "x",
       [](const Expr& x, Call&) { return 1 / unary(x, {UnaryOp::sqrt}); }},
      {"Absolute Abs tf.math.abs raw.Abs", "x", plain_function<UnaryOp::abs>},
      {"Sqrt tf.math.sqrt raw.Sqrt", "x", plain_function<UnaryOp::sqrt>},
      {"Log tf.math.log raw.Log", "x", plain_function<UnaryOp::log>},
      {"Erf tf.math.erf raw.Erf", "x", plain_function<UnaryOp::erf>},
      {"Erfc tf.math.erfc raw.Erfc", "x", plain_function<UnaryOp::erfc>},
      {"Sin tf.math.sin raw.Sin", "x", plain_function<UnaryOp::sin>},
      {"Cos tf.math.cos raw.Cos", "x", plain_function<UnaryOp::cos>},
      {"Tan tf.math.tan raw.Tan", "x", plain_function<UnaryOp::tan>},
      {"Arcsin tf.math.asin raw.Asin", "x", plain_function<UnaryOp::asin>},
      {"Arccos tf.math.acos raw.Acos", "x", plain_function<UnaryOp::acos>},
      {"Arctan tf.math.atan raw.Atan", "x", plain_function<UnaryOp::atan>},
      {"Sinh tf.math.sinh raw.Sinh", "x", plain_function<UnaryOp::sinh>},
      {"Cosh tf.math.cosh raw.Cosh", "x", plain_function<UnaryOp::cosh>},
      {"Arcsinh tf.math.asinh raw.Asinh", "x", plain_function<UnaryOp::asinh>},
      {"Arccosh tf.math.acosh raw.Acosh", "x", plain_function<UnaryOp::acosh>},
      {"Arctanh tf.math.atanh raw.Atanh", "x", plain_function<UnaryOp::atanh>},
      {"Arctan2", kPair, of_two<BinaryOp::atan2>},
      {"tf.math.atan2 raw.Atan2", "y x", of_two_swapped<BinaryOp::atan2>},
      {"Sign tf.math.sign raw.Sign", "x", plain_function<UnaryOp::sign>},
      {"Floor tf.math.floor raw.Floor", "x", plain_function<UnaryOp::floor>},
      {"Ceil tf.math.ceil raw.Ceil", "x", plain_function<UnaryOp::ceil>},
      {"Round tf.math.round raw.Round", "x decimals",
       [](const Expr& x, Call& call) {
         call.require_off("decimals");
         return unary(x, {UnaryOp::round});
       }},
      {"Clip tf.clip_by_value", "x|t x_min|clip_value_min x_max|clip_value_max", clip},
      {"Cast tf.cast raw.Cast", "x dtype|DstT", cast},
      {"Where tf.where raw.SelectV2", "condition x|x1 y|x2",
       [](const Expr& x, Call& call) {
         return build::where(call.tensor("condition"), x, call.tensor("y"));
       }},
      {"Mean tf.math.reduce_mean raw.Mean", kReduction, reduction<ReduceOp::mean>},
      {"Sum tf.math.reduce_sum raw.Sum", kReduction, reduction<ReduceOp::sum>},
      {"Max Amax tf.math.reduce_max raw.Max", kReduction, reduction<ReduceOp::maximum>},
      {"Min Amin tf.math.reduce_min raw.Min", kReduction, reduction<ReduceOp::minimum>},
      {"Prod tf.math.reduce_prod raw.Prod", kReduction, reduction<ReduceOp::product>},
      {"Argmax tf.math.argmax raw.ArgMax", kReduction, reduction<ReduceOp::argmax>},
      {"Argmin tf.math.argmin raw.ArgMin", kReduction, reduction<ReduceOp::argmin>},
      {"Var tf.math.reduce_variance", kReduction, variance_of},
      {"Std tf.math.reduce_std", kReduction,
       [](const Expr& x, Call& call) { return unary(variance_of(x, call), {UnaryOp::sqrt}); }},
      {"tf.math.l2_normalize", "x axis|dim epsilon",
       [](const Expr& x, Call& call) {
         return l2_normalize(x, reduced_axes(x, call), call.number("epsilon", 1e-12F));
       }},
      {"Normalize", "x axis order epsilon",
       [](const Expr& x, Call& call) {
         if (call.integer("order", 2) != 2) call.reject("order");
         const float epsilon = call.number("epsilon", 1e-7F);
         return l2_normalize(x, reduced_axes(x, call), epsilon * epsilon);
       }},
      {"Matmul tf.linalg.matmul raw.MatMul raw.BatchMatMulV2",
       "x|x1|a y|x2|b transpose_a transpose_b adjoint_a|adj_x adjoint_b|adj_y", matrix_product},
      {"Einsum", "x y", einsum_of_two},
  };
  return kRows;
}

}  // namespace cnnscope::keras
