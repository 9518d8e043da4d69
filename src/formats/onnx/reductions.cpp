#include <algorithm>

#include "core/shape.h"
#include "formats/onnx/operators.h"

namespace cnnscope::onnx {
namespace {

Axes reduction_axes(const Call& call) {
  const int rank = call.setting(0).expr.rank();
  const Axes axes = distinct_axes(call.list("axes", 1).value_or(Integers()), rank);
  return axes.empty() && !call.flag("noop_with_empty_axes") ? identity_order(rank) : axes;
}

Expr reduced_by(const Call& call, ReduceOp op, const Expr& x) {
  return reduced(op, x, reduction_axes(call), call.flag("keepdims", true));
}

template <ReduceOp op>
Results reduction(Call& call) {
  const Value& x = call.value(0);
  const Expr y = reduced_by(call, op, x.floats());
  if (x.type == ElementType::boolean) return build::unary(y, {UnaryOp::clamp, 0, 1});
  if (op == ReduceOp::product && x.is_shape_like() && element_count(y.shape()) == 1) {
    // An array's size, from its shape, soon outgrows a float.
    uint64_t product = 1;
    for (const int64_t factor : x.integers()) product *= factor;
    return integer_value(call.graph, y.shape(), {static_cast<int64_t>(product)}, x.type);
  }
  return op == ReduceOp::mean && x.is_integer() ? build::unary(y, {UnaryOp::truncate}) : y;
}

template <int p>
Results reduce_norm(Call& call) {
  const Expr y = norm_over(call.input(0), p, reduction_axes(call), call.flag("keepdims", true));
  return p > 1 && call.setting(0).is_integer() ? build::unary(y, {UnaryOp::truncate}) : y;
}

Results reduce_sum_square(Call& call) {
  return reduced_by(call, ReduceOp::sum, raised(call.input(0), 2));
}

Results reduce_log_sum(Call& call) {
  return build::unary(reduced_by(call, ReduceOp::sum, call.input(0)), {UnaryOp::log});
}

Results reduce_log_sum_exp(Call& call) {
  return log_sum_exp(call.input(0), reduction_axes(call), call.flag("keepdims", true));
}

template <ReduceOp op>
Results best_position(Call& call) {
  const Expr x = call.input(0);
  const int axis = call.axis(0, x.rank());
  const int64_t extent = x.extent(axis);
  if (extent > kExactInFloat)
    fail<Unsupported>("gives positions past {}, which it would round", kExactInFloat);
  const bool last = call.flag("select_last_index");
  const Expr best = build::reduce(op, last ? build::slice(x, axis, extent - 1, extent, -1) : x,
                                  {axis}, call.flag("keepdims", true));
  return Value(last ? static_cast<float>(extent - 1) - best : best, ElementType::int64);
}

Results cumulative_sum(Call& call) {
  const Expr x = call.input(0);
  return running_sum(x, call.integer_input(1), call.flag("exclusive"), call.flag("reverse"));
}

constexpr std::string_view kReduceAttributes = "axes keepdims noop_with_empty_axes";
constexpr Operator kReductionOperators[] = {
    {"ArgMax", best_position<ReduceOp::argmax>, "axis keepdims select_last_index"},
    {"ArgMin", best_position<ReduceOp::argmin>, "axis keepdims select_last_index"},
    {"CumSum", cumulative_sum, "exclusive reverse"},
    {"ReduceL1", reduce_norm<1>, kReduceAttributes},
    {"ReduceL2", reduce_norm<2>, kReduceAttributes},
    {"ReduceLogSum", reduce_log_sum, kReduceAttributes},
    {"ReduceLogSumExp", reduce_log_sum_exp, kReduceAttributes},
    {"ReduceMax", reduction<ReduceOp::maximum>, kReduceAttributes},
    {"ReduceMean", reduction<ReduceOp::mean>, kReduceAttributes},
    {"ReduceMin", reduction<ReduceOp::minimum>, kReduceAttributes},
    {"ReduceProd", reduction<ReduceOp::product>, kReduceAttributes},
    {"ReduceSum", reduction<ReduceOp::sum>, kReduceAttributes},
    {"ReduceSumSquare", reduce_sum_square, kReduceAttributes},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kReductionOperators; }

}  // namespace cnnscope::onnx
