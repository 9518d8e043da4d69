// The builder's element-wise functions and reductions.
#include <algorithm>
#include <array>
#include <limits>

#include "core/shape.h"
#include "graph/layout.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"

namespace cnnscope::build {
namespace {

Expr with_rank(const Expr& x, int rank) {
  if (x.rank() == rank) return x;
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - x.rank(), 1);
  return reshape(x, shape);
}

/// x with one axis stored last, and the others in the order they have.
Expr with_innermost(const Expr& x, int64_t axis) {
  const int from = stored_axis(x, axis);
  Expr result = x;
  for (int& stored : result.view.order) {
    stored = stored == from ? x.rank() - 1 : stored - (stored > from ? 1 : 0);
  }
  result.view.value = stored_as(x, result.view.order);
  return result;
}

Expr cast(const Expr& x, DType type) {
  if ((*x.graph)[x.view.value].type == type) return x;
  return node_like<prim::Cast>(x, {x.view.value}, type);
}

Expr apply_softmax(const Expr& x, int64_t axis, bool logarithm) {
  const Expr rows = with_innermost(x, axis);
  return node_like<prim::Softmax>(rows, {rows.view.value}, logarithm);
}

}  // namespace

Expr unary(const Expr& x, UnaryFunction function) {
  return node_like<prim::Unary>(x, {x.view.value}, function);
}

Expr relu(const Expr& x) {
  return unary(x, {UnaryOp::clamp, 0, std::numeric_limits<float>::infinity()});
}

Expr binary(BinaryOp op, const Expr& x, const Expr& y) {
  // The sum is exactly the same, and unlike a difference it can be fused.
  if (op == BinaryOp::subtract && y.is_constant() && !x.is_constant()) return x + y * -1.F;
  const int rank = rank_of(broadcast_shapes(x.shape(), y.shape()));
  // A value with no axes broadcasts under any order.
  if (y.rank() == 0) return node_like<prim::Binary>(x, {x.view.value, y.view.value}, op);
  if (x.rank() == 0) return node_like<prim::Binary>(y, {x.view.value, y.view.value}, op);
  const std::array operands = {with_rank(x, rank), with_rank(y, rank)};
  Expr like = leading_operand(operands);
  for (const Expr& operand : operands) {
    if (like.view.channel_axis < 0) like.view.channel_axis = operand.view.channel_axis;
  }
  return node_like<prim::Binary>(
      like, {stored_as(operands[0], like.view.order), stored_as(operands[1], like.view.order)}, op);
}

Expr where(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return binary(BinaryOp::keep_if, if_true, condition) +
         binary(BinaryOp::keep_unless, if_false, condition);
}

Expr above(const Expr& x, float threshold) {
  return binary(BinaryOp::less, scalar(*x.graph, threshold), x);
}

Expr zero_unless(const Expr& x, const Expr& condition) {
  return binary(BinaryOp::keep_if, x, condition);
}

Expr celu(const Expr& x, float alpha) { return unary(x / alpha, {UnaryOp::elu, 1, alpha}); }

Expr swish(const Expr& x, float beta) {
  return beta == 1 ? unary(x, {UnaryOp::swish}) : x * unary(x * beta, {UnaryOp::sigmoid});
}

Expr softsign(const Expr& x) { return x / (unary(x, {UnaryOp::abs}) + 1); }

Expr wrapped(const Expr& x, int bits, bool is_signed) {
  const auto range = static_cast<float>(1 << bits);
  return x - unary((is_signed ? x + range / 2 : x) / range, {UnaryOp::floor}) * range;
}

Expr as_float(const Expr& x) { return cast(x, DType::float32); }

Expr as_switches(const Expr& x) { return cast(x, DType::int32); }

Expr along_axis(const Expr& vector, int64_t axis, int rank) {
  Shape shape(rank, 1);
  shape[normalized_axis(axis, rank)] = element_count(vector.shape());
  return reshape(vector, shape);
}

Expr batch_normalization(const Expr& x, const Expr& mean, const Expr& variance, const Expr& scale,
                         const Expr& offset, float epsilon) {
  const Expr factor = scale / unary(variance + epsilon, {UnaryOp::sqrt});
  const Expr shift = offset - mean * factor;
  return x * factor + shift;
}

Expr reduce(ReduceOp op, const Expr& x, const Axes& axes, bool keep_axes) {
  Axes stored;
  for (const int axis : axes) stored.push_back(stored_axis(x, axis));
  Expr kept = node_like<prim::Reduce>(x, {x.view.value}, op, stored);
  if (keep_axes) return kept;
  Shape shape;
  int channel_axis = -1;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(stored, x.view.order[axis]) > 0) continue;
    if (axis == x.view.channel_axis) channel_axis = rank_of(shape);
    shape.push_back(x.extent(axis));
  }
  Expr result = reshape(kept, shape);
  result.view.channel_axis = channel_axis;
  return result;
}

Expr softmax(const Expr& x, int64_t axis) { return apply_softmax(x, axis, false); }

Expr log_softmax(const Expr& x, int64_t axis) { return apply_softmax(x, axis, true); }

Expr standardize(const Expr& x, const Axes& axes, float epsilon) {
  if (axes.size() == 1 && stored_axis(x, axes[0]) == x.rank() - 1) {
    return node_like<prim::Standardize>(x, {x.view.value}, epsilon);
  }
  const Expr centred = x + reduce(ReduceOp::mean, x, axes, true) * -1.F;
  const Expr variance = reduce(ReduceOp::mean, centred * centred, axes, true);
  return centred * (1.F / unary(variance + epsilon, {UnaryOp::sqrt}));
}

}  // namespace cnnscope::build
