#include "graph/layout.h"

#include <algorithm>
#include <tuple>

#include "core/shape.h"
#include "ops/movement.h"
#include "ops/strided.h"

namespace cnnscope::build {

ValueId stored_as(const Expr& x, const Axes& order) {
  if (order == x.view.order) return x.view.value;
  const Axes move = permuted(x.view.order, inverse_order(order));
  const Shape stored = (*x.graph)[x.view.value].shape;
  if (!prim::keeps_memory_order(stored, move)) {
    return x.graph->add(std::make_shared<prim::Transpose>(move), {x.view.value});
  }
  if (permuted(stored, move) == stored) return x.view.value;
  return x.graph->add(std::make_shared<prim::Reshape>(permuted(stored, move)), {x.view.value});
}

ValueId stored_plainly(const Expr& x) { return stored_as(x, identity_order(x.rank())); }

int stored_axis(const Expr& x, int64_t axis) {
  return x.view.order[normalized_axis(axis, x.rank())];
}

Shape in_stored_order(const Expr& x, const Shape& items) {
  return permuted(items, inverse_order(x.view.order));
}

const Expr& leading_operand(std::span<const Expr> operands) {
  const auto merit = [](const Expr& x) {
    const bool channels_last =
        x.view.channel_axis >= 0 && x.view.order[x.view.channel_axis] == x.rank() - 1;
    return std::tuple(!x.is_constant(), element_count((*x.graph)[x.view.value].shape),
                      channels_last);
  };
  return *std::max_element(operands.begin(), operands.end(),
                           [&](const Expr& a, const Expr& b) { return merit(a) < merit(b); });
}

Expr with_channels_last(const Expr& x) {
  return {x.graph, {stored_plainly(x), identity_order(x.rank()), x.rank() - 1}};
}

}  // namespace cnnscope::build
