// The builder's functions that take indices. Constant ones are left to graph/known_indices.h.
#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/shape.h"
#include "graph/known_indices.h"
#include "graph/layout.h"
#include "ops/indexing.h"

namespace cnnscope::build {
namespace {

void check_indices_suit(bool suit, const Expr& x, const Expr& indices) {
  if (suit) return;
  fail("indices of shape {} do not suit data of shape {}", to_string(indices.shape()),
       to_string(x.shape()));
}

bool share_batch(const Expr& x, const Expr& indices, int64_t batch_axes) {
  bool same = batch_axes >= 0 && batch_axes <= std::min(x.rank(), indices.rank());
  for (int i = 0; same && i < batch_axes; ++i) same = x.extent(i) == indices.extent(i);
  return same;
}

/// `shape` with `middle` in place of the axes [begin, end).
Shape spliced(Shape shape, int64_t begin, int64_t end, const Shape& middle) {
  shape.insert(shape.erase(shape.begin() + begin, shape.begin() + end), middle.begin(),
               middle.end());
  return shape;
}

/// The shape of what coordinates pick.
Shape shape_at_coordinates(const Expr& x, const Expr& indices, int64_t batch_axes) {
  check_indices_suit(share_batch(x, indices, batch_axes) && batch_axes < indices.rank() &&
                         indices.extent(-1) >= 1 && batch_axes + indices.extent(-1) <= x.rank(),
                     x, indices);
  Shape picked = indices.shape();
  picked.pop_back();
  return spliced(x.shape(), 0, batch_axes + indices.extent(-1), picked);
}

/// Joins the axes that coordinates run over, and gives an index along that axis for each.
std::pair<Expr, Expr> joined_coordinates(const Expr& x, const Expr& indices, int first) {
  const int end = first + static_cast<int>(indices.extent(-1));
  Expr joined = indices;
  for (int axis = first; end - first > 1 && axis < end; ++axis) {
    // Looking a coordinate up checks it, and counts it from the start.
    const Expr place =
        take(counting(*x.graph, x.extent(axis)), slice(indices, -1, axis - first, 1), 0);
    joined = axis == first ? place : joined * static_cast<float>(x.extent(axis)) + place;
  }
  return {reshape(x, spliced(x.shape(), first, end, {element_count(x.shape(), first, end)})),
          joined};
}

Expr scatter_along_axis(const Expr& x, const Expr& indices, const Expr& updates, int axis,
                        std::optional<BinaryOp> combine) {
  const Axes& order = x.view.order;
  return node_like<prim::Scatter>(
      x, {x.view.value, stored_as(indices, order), stored_as(updates, order)}, order[axis],
      combine);
}

}  // namespace

Expr counting(Graph& graph, int64_t count) {
  return constant(graph, Constant::lazy({count}, [count] {
                    Tensor values({count});
                    for (int64_t i = 0; i < count; ++i) values.data()[i] = static_cast<float>(i);
                    return values;
                  }));
}

Expr top_k_indices(const Expr& x, int64_t k, int64_t axis, bool largest) {
  return node_like<prim::TopIndices>(x, {x.view.value}, stored_axis(x, axis), k, largest);
}

Expr take(const Expr& x, const Expr& indices, int64_t axis, int64_t batch_axes) {
  axis = normalized_axis(axis, x.rank());
  check_indices_suit(batch_axes <= axis && share_batch(x, indices, batch_axes), x, indices);
  const Shape picked = spliced(indices.shape(), 0, batch_axes, {});
  Shape spread = spliced(x.shape(), batch_axes, x.rank(), Shape(x.rank() - batch_axes, 1));
  spread[axis] = element_count(picked);
  const Expr y = indices.is_constant() && batch_axes == 0
                     ? take_known(x, indices, static_cast<int>(axis))
                     : take_along_axis(x, reshape(indices, spread), axis);
  return reshape(y, spliced(x.shape(), axis, axis + 1, picked));
}

Expr take_along_axis(const Expr& x, const Expr& indices, int64_t axis) {
  const int along = normalized_axis(axis, x.rank());
  const Shape shape = prim::gathered_shape(x.shape(), indices.shape(), along);
  if (!indices.is_constant()) {
    return node_like<prim::Gather>(x, {x.view.value, stored_as(indices, x.view.order)},
                                   x.view.order[along]);
  }
  if (element_count(indices.shape()) == shape[along] && shape[along] > 0) {
    return take_known(x, indices, along);
  }
  return reshape(KnownRows::by_element(x.shape(), broadcast_to(indices, shape), along).gathered(x),
                 shape);
}

Expr gather_elements(const Expr& x, const Expr& indices, int64_t axis) {
  axis = normalized_axis(axis, x.rank());
  check_indices_suit(indices.rank() == x.rank(), x, indices);
  Expr part = x;
  for (int i = 0; i < x.rank(); ++i) {
    check_indices_suit(i == axis || indices.extent(i) <= x.extent(i), x, indices);
    if (i != axis) part = slice(part, i, 0, indices.extent(i));
  }
  return take_along_axis(part, indices, axis);
}

Expr gather_nd(const Expr& x, const Expr& indices, int64_t batch_axes) {
  const Shape shape = shape_at_coordinates(x, indices, batch_axes);
  const int first = static_cast<int>(batch_axes);
  if (indices.is_constant()) {
    return reshape(KnownRows::by_coordinates(x.shape(), indices, first).gathered(x), shape);
  }
  const auto [rows, index] = joined_coordinates(x, indices, first);
  const Shape flat = spliced(index.shape(), first, index.rank(),
                             {element_count(index.shape(), first, index.rank())});
  return reshape(take(rows, reshape(index, flat), first, first), shape);
}

Expr scatter_elements(const Expr& x, const Expr& indices, const Expr& updates, int64_t axis,
                      std::optional<BinaryOp> combine) {
  const int along = normalized_axis(axis, x.rank());
  check_indices_suit(indices.rank() == x.rank(), x, indices);
  for (int i = 0; i < x.rank(); ++i) {
    const int64_t reached = indices.extent(i);
    if (i == along || reached == x.extent(i)) continue;
    check_indices_suit(reached < x.extent(i), x, indices);
    const Expr parts[] = {
        scatter_elements(slice(x, i, 0, reached), indices, updates, along, combine),
        slice(x, i, reached, x.extent(i) - reached)};
    return concatenate(parts, i);
  }
  const Expr values = broadcast_to(updates, indices.shape());
  if (!indices.is_constant() || combine) {
    return scatter_along_axis(x, indices, values, along, combine);
  }
  return KnownRows::by_element(x.shape(), indices, along).overwritten(x, values);
}

Expr scatter_nd(const Expr& x, const Expr& indices, const Expr& updates,
                std::optional<BinaryOp> combine) {
  const Expr values = broadcast_to(updates, shape_at_coordinates(x, indices, 0));
  if (indices.is_constant() && !combine) {
    return KnownRows::by_coordinates(x.shape(), indices, 0).overwritten(x, values);
  }
  const auto [rows, index] = joined_coordinates(x, indices, 0);
  const Expr listed = reshape(values, spliced(rows.shape(), 0, 1, {element_count(index.shape())}));
  return reshape(scatter_along_axis(rows, along_axis(index, 0, rows.rank()), listed, 0, combine),
                 x.shape());
}

}  // namespace cnnscope::build
