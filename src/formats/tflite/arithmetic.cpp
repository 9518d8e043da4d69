// Element-wise operators, normalisations and reductions.
#include <algorithm>

#include "core/shape.h"
#include "formats/tflite/operators.h"

namespace cnnscope::tflite {
namespace {

using enum BinaryOp;

template <UnaryOp op>
Results plain(Call& call) {
  return build::unary(call.input(0), {op});
}

/// The output's quantiser, or the decoding of a weight, does all the work.
Results unchanged(Call& call) { return call.input(0); }

template <schema::Activation activation>
Results rectified(Call& call) {
  return call.activated(call.input(0), activation);
}

template <BinaryOp op, bool swapped = false>
Results paired(Call& call) {
  const Expr x = call.input(0);
  const Expr y = call.input(1);
  return swapped ? build::binary(op, y, x) : build::binary(op, x, y);
}

Expr truncated_if_whole(const Call& call, const Expr& y) {
  const bool is_whole = call.output_info().is_integer() && !call.output_info().codes;
  return is_whole ? build::unary(y, {UnaryOp::truncate}) : y;
}

template <BinaryOp op, class Options>
Results arithmetic(Call& call) {
  const Expr y = paired<op>(call)[0];
  return call.activated(op == divide ? truncated_if_whole(call, y) : y,
                        call.options<Options>().activation());
}

Results add_all(Call& call) {
  Expr sum = call.input(0);
  for (size_t i = 1; i < call.inputs.size(); ++i) sum = sum + call.input(i);
  return sum;
}

Results floor_divide(Call& call) { return build::unary(paired<divide>(call)[0], {UnaryOp::floor}); }

/// A cast reads and writes the codes themselves, whatever they stand for.
Results cast(Call& call) {
  const TensorInfo& from = call.input_info(0);
  const TensorInfo& to = call.output_info();
  const ElementTraits traits = traits_of(to.type);
  Expr x = codes_of(from, call.input(0));
  if (to.type == ElementType::boolean) return 1 - is_zero(x);
  if (traits.integer && !from.is_integer()) x = build::unary(x, {UnaryOp::truncate});
  if (traits.integer && traits.bits <= 16) x = build::wrapped(x, traits.bits, traits.is_signed);
  return real_values_of(to, x);
}

/// The condition may choose whole items along the first axis.
Results select(Call& call) {
  Expr condition = call.input(0);
  const Expr x = call.input(1);
  if (condition.rank() == 1 && x.rank() > 1) condition = build::along_axis(condition, 0, x.rank());
  return build::where(condition, x, call.input(2));
}

Results softmax(Call& call) {
  return build::softmax(scaled(call.input(0), call.options<schema::Softmax>().beta()), -1);
}

Results l2_normalization(Call& call) {
  const Expr x = call.input(0);
  return call.activated(l2_normalize(x, {x.rank() - 1}, 1e-12F),
                        call.options<schema::L2Norm>().activation());
}

Results local_response(Call& call) {
  const auto& options = call.options<schema::LocalResponse>();
  const Expr x = call.input(0);
  const int64_t size = int64_t{2} * options.radius() + 1;
  return local_response_norm(x, x.rank() - 1, size, options.alpha() * static_cast<float>(size),
                             options.beta(), options.bias());
}

template <ReduceOp op>
Results reduction(Call& call) {
  const Expr x = call.input(0);
  Axes axes;
  // An axis may be named twice.
  for (const int64_t axis : call.integers(1)) {
    std::erase(axes, normalized_axis(axis, x.rank()));
    axes.push_back(normalized_axis(axis, x.rank()));
  }
  const Expr y = reduced(op, x, axes, call.options<schema::Reducer>().keep_axes());
  return op == ReduceOp::mean ? truncated_if_whole(call, y) : y;
}

template <ReduceOp op>
Results best_position(Call& call) {
  const Expr x = call.input(0);
  return build::reduce(op, x, {normalized_axis(call.integer(1), x.rank())}, false);
}

Results cumulative_sum(Call& call) {
  const auto& options = call.options<schema::Cumsum>();
  return running_sum(call.input(0), call.integer(1), options.exclusive(), options.reverse());
}

constexpr Operator kArithmeticOperators[] = {
    {"ABS", plain<UnaryOp::abs>},
    {"ADD", arithmetic<add, schema::Add>},
    {"ADD_N", add_all},
    {"ARG_MAX", best_position<ReduceOp::argmax>, kMoves},
    {"ARG_MIN", best_position<ReduceOp::argmin>, kMoves},
    {"ATAN2", paired<BinaryOp::atan2>},
    {"CAST", cast},
    {"CEIL", plain<UnaryOp::ceil>},
    {"COS", plain<UnaryOp::cos>},
    {"CUMSUM", cumulative_sum},
    {"DENSIFY", unchanged, kMoves},
    {"DEQUANTIZE", unchanged},
    {"DIV", arithmetic<divide, schema::Div>},
    {"ELU",
     [](Call& call) -> Results {
       return build::unary(call.input(0), {UnaryOp::elu, 1});
     }},
    {"EQUAL", paired<equal>},
    {"EXP", plain<UnaryOp::exp>},
    {"Erf", plain<UnaryOp::erf>},
    {"Erfc", plain<UnaryOp::erfc>},
    {"FLOOR", plain<UnaryOp::floor>},
    {"FLOOR_DIV", floor_divide},
    {"FLOOR_MOD",
     [](Call& call) -> Results { return call.input(0) - floor_divide(call)[0] * call.input(1); }},
    {"FlexErf", plain<UnaryOp::erf>},
    {"FlexErfc", plain<UnaryOp::erfc>},
    {"GELU",
     [](Call& call) {
       return call.options<schema::Gelu>().approximate() ? plain<UnaryOp::gelu_tanh>(call)
                                                         : plain<UnaryOp::gelu>(call);
     }},
    {"GREATER", paired<less, true>},
    {"GREATER_EQUAL", paired<less_equal, true>},
    {"HARD_SWISH", plain<UnaryOp::hard_swish>},
    {"L2_NORMALIZATION", l2_normalization},
    {"LEAKY_RELU",
     [](Call& call) -> Results {
       return build::unary(call.input(0),
                           {UnaryOp::leaky_relu, call.options<schema::LeakyRelu>().alpha()});
     }},
    {"LESS", paired<less>},
    {"LESS_EQUAL", paired<less_equal>},
    {"LOCAL_RESPONSE_NORMALIZATION", local_response},
    {"LOG", plain<UnaryOp::log>},
    {"LOGICAL_AND", paired<minimum>},
    {"LOGICAL_NOT", [](Call& call) -> Results { return 1 - call.input(0); }},
    {"LOGICAL_OR", paired<maximum>},
    {"LOGISTIC", plain<UnaryOp::sigmoid>},
    {"LOG_SOFTMAX", [](Call& call) -> Results { return build::log_softmax(call.input(0), -1); }},
    {"MAXIMUM", paired<maximum>, kMoves},
    {"MEAN", reduction<ReduceOp::mean>},
    {"MINIMUM", paired<minimum>, kMoves},
    {"MUL", arithmetic<multiply, schema::Mul>},
    {"NEG", [](Call& call) -> Results { return call.input(0) * -1; }},
    {"NOT_EQUAL", [](Call& call) -> Results { return 1 - paired<equal>(call)[0]; }},
    {"POW", paired<power>},
    {"PRELU", paired<prelu>},
    {"QUANTIZE", unchanged},
    {"REDUCE_ALL", reduction<ReduceOp::minimum>},
    {"REDUCE_ANY", reduction<ReduceOp::maximum>},
    {"REDUCE_MAX", reduction<ReduceOp::maximum>, kMoves},
    {"REDUCE_MIN", reduction<ReduceOp::minimum>, kMoves},
    {"REDUCE_PROD", reduction<ReduceOp::product>},
    {"RELU", rectified<schema::Activation::relu>},
    {"RELU6", rectified<schema::Activation::relu6>},
    {"RELU_0_TO_1",
     [](Call& call) -> Results {
       return build::unary(call.input(0), {UnaryOp::clamp, 0, 1});
     }},
    {"RELU_N1_TO_1", rectified<schema::Activation::relu_n1_to_1>},
    {"ROUND", plain<UnaryOp::round>},
    {"RSQRT", [](Call& call) -> Results { return 1 / plain<UnaryOp::sqrt>(call)[0]; }},
    {"SELECT", select, kMoves},
    {"SELECT_V2",
     [](Call& call) -> Results {
       return build::where(call.input(0), call.input(1), call.input(2));
     },
     kMoves},
    {"SIGN", plain<UnaryOp::sign>},
    {"SIN", plain<UnaryOp::sin>},
    {"SOFTMAX", softmax},
    {"SQRT", plain<UnaryOp::sqrt>},
    {"SQUARE", [](Call& call) -> Results { return raised(call.input(0), 2); }},
    {"SQUARED_DIFFERENCE",
     [](Call& call) -> Results { return raised(paired<subtract>(call)[0], 2); }},
    {"SUB", arithmetic<subtract, schema::Sub>},
    {"SUM", reduction<ReduceOp::sum>},
    {"TANH", plain<UnaryOp::tanh>},
};

}  // namespace

std::span<const Operator> arithmetic_operators() { return kArithmeticOperators; }

}  // namespace cnnscope::tflite
