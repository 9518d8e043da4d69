#pragma once

#include <memory>
#include <span>
#include <utility>

#include "graph/build.h"

// How the builder's functions get their operands into a shared order in memory.
namespace cnnscope::build {

/// The node that holds x with its axis i stored at order[i]. Data moves only if it must.
ValueId stored_as(const Expr& x, const Axes& order);
/// The node that holds x in the user's axis order.
ValueId stored_plainly(const Expr& x);
/// Where one of x's axes is stored.
int stored_axis(const Expr& x, int64_t axis);
/// A list with an entry for each of x's axes, rearranged into the stored order.
Shape in_stored_order(const Expr& x, const Shape& items);
/// The operand whose order the others should take: the largest, if possible with channels last.
const Expr& leading_operand(std::span<const Expr> operands);

/// Adds a node whose axes are arranged as those of `like`.
template <class Kind, class... Arguments>
Expr node_like(const Expr& like, std::vector<ValueId> operands, Arguments&&... arguments) {
  Expr result = like;
  result.view.value = like.graph->add(std::make_shared<Kind>(std::forward<Arguments>(arguments)...),
                                      std::move(operands));
  return result;
}

/// x in the user's axis order, with its last axis taken for channels.
Expr with_channels_last(const Expr& x);

}  // namespace cnnscope::build
