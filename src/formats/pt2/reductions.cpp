#include <cmath>

#include "core/shape.h"
#include "formats/common_layers.h"
#include "formats/pt2/operators.h"

namespace cnnscope::pt2 {
namespace {

/// No axes means all.
Axes axes_of(Call& call) {
  const int rank = call.self().rank();
  const Shape listed = call.integers("dim");
  return listed.empty() || rank == 0 ? identity_order(rank) : distinct_axes(listed, rank);
}

Expr reduced_by(Call& call, ReduceOp op, const Expr& x) {
  return reduced(op, x, axes_of(call), call.flag("keepdim"));
}

template <ReduceOp op>
Results reduction(Call& call) {
  return reduced_by(call, op, converted(call, "self"));
}

template <ReduceOp op>
Results logical_reduction(Call& call) {
  return reduced_by(call, op, truth(call.self()));
}

template <ReduceOp op>
Results best_position(Call& call) {
  const Expr x = call.self();
  const Axes axes = axes_of(call);
  const Expr flat = call.has("dim") ? x : build::reshape(x, {-1});
  const int axis = call.axis(flat.rank(), 0);
  if (flat.extent(axis) > kExactInFloat)
    fail<Unsupported>("gives positions past {}, which it would round", kExactInFloat);
  const bool keeps = call.flag("keepdim");
  const Expr best = build::reduce(op, flat, {axis}, keeps);
  return keeps && !call.has("dim") ? build::reshape(best, Shape(x.rank(), 1)) : best;
}

/// Of two tensors, of all values, or along one axis with the positions.
template <BinaryOp of_two, ReduceOp op, ReduceOp position>
Results extreme(Call& call) {
  const Expr x = call.self();
  if (call.has("other")) return build::binary(of_two, x, call.tensor("other"));
  Results results = reduced_by(call, op, x);
  if (call.is_read(1)) results.push_back(best_position<position>(call)[0]);
  return results;
}

Results variance(Call& call) {
  const Expr x = call.self();
  const Axes axes = axes_of(call);
  const auto count = static_cast<float>(element_count(permuted(x.shape(), axes)));
  const float correction = call.real("correction", call.number("unbiased", 1));
  const Expr mean = reduced(ReduceOp::mean, x, axes, true);
  Expr spread =
      reduced_by(call, ReduceOp::sum, raised(x - mean, 2)) / std::max(count - correction, 0.F);
  if (call.node.name.starts_with("std")) spread = raised(spread, 0.5F);
  return {spread, build::reshape(mean, spread.shape())};
}

Results norm(Call& call) {
  const Axes axes = axes_of(call);
  const std::string_view order = call.which("ord p");
  const bool is_frobenius = !call.has(order) || call.find(order).text == "fro";
  if (call.node.name == "linalg_norm" && axes.size() == 2 && !is_frobenius) {
    fail<Unsupported>("is a norm of matrices, which is not supported");
  }
  return norm_over(call.self(), is_frobenius ? 2 : call.real(order), axes, call.flag("keepdim"));
}

Results logsumexp(Call& call) {
  return log_sum_exp(call.self(), axes_of(call), call.flag("keepdim"));
}

Results cumsum(Call& call) { return running_sum(converted(call, "self"), call.integer("dim")); }

constexpr Operator kReductionOperators[] = {
    {"all", logical_reduction<ReduceOp::minimum>},
    {"amax", reduction<ReduceOp::maximum>},
    {"amin", reduction<ReduceOp::minimum>},
    {"any", logical_reduction<ReduceOp::maximum>},
    {"argmax", best_position<ReduceOp::argmax>},
    {"argmin", best_position<ReduceOp::argmin>},
    {"cumsum", cumsum},
    {"logsumexp", logsumexp},
    {"max", extreme<BinaryOp::maximum, ReduceOp::maximum, ReduceOp::argmax>},
    {"mean", reduction<ReduceOp::mean>},
    {"min", extreme<BinaryOp::minimum, ReduceOp::minimum, ReduceOp::argmin>},
    {"norm frobenius_norm linalg_norm linalg_vector_norm", norm},
    {"prod", reduction<ReduceOp::product>},
    {"sum", reduction<ReduceOp::sum>},
    {"var var_mean std std_mean", variance},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kReductionOperators; }

}  // namespace cnnscope::pt2
