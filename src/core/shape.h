#pragma once

#include <cstdint>
#include <span>

#include "cnnscope/tensor.h"

namespace cnnscope {

constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return floor_div(a + b - 1, b); }
constexpr int64_t round_up(int64_t a, int64_t step) { return ceil_div(a, step) * step; }

inline int rank_of(const Shape& shape) { return static_cast<int>(shape.size()); }
/// The product of the extents of axes [begin, end).
int64_t element_count(const Shape& shape, int begin, int end);
/// Row-major strides, in elements.
Shape strides_of(const Shape& shape);
/// The shape of an element-wise result, by NumPy's rules.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Strides that read a dense array of `shape` as if it had been broadcast to `target`.
Shape broadcast_strides(const Shape& shape, const Shape& target);
/// The offset, under `strides`, of the `index`th position of `shape` in row-major order.
int64_t offset_of(int64_t index, std::span<const int64_t> shape, std::span<const int64_t> strides);

/// Turns an axis that may count from the end into 0..rank-1, or throws.
int normalized_axis(int64_t axis, int rank);
Axes identity_order(int rank);
Axes inverse_order(const Axes& order);
/// The order that moves one axis and keeps the others in sequence, as numpy.moveaxis does.
Axes move_axis_order(int rank, int from, int to);

/// result[i] = items[order[i]]
template <class Items>
Items permuted(const Items& items, const Axes& order) {
  Items result;
  result.reserve(order.size());
  for (const int axis : order) result.push_back(items[axis]);
  return result;
}

}  // namespace cnnscope
