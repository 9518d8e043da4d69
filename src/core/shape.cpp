#include "core/shape.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/input_limits.h"

namespace cnnscope {

int64_t element_count(std::span<const int64_t> shape) {
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("shape {} has a negative extent", to_string({shape.begin(), shape.end()}));
    // Empty axes are left out of the check, so that no product of some axes can overflow either.
    empty |= extent == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) ||
        count > limits::kTensorElements) {
      fail("shape {} is past the limit of {} values in one array",
           to_string({shape.begin(), shape.end()}), limits::kTensorElements);
    }
  }
  return empty ? 0 : count;
}

int64_t element_count(const Shape& shape, int begin, int end) {
  return element_count(std::span(shape).subspan(begin, end - begin));
}

std::string to_string(const Shape& shape) {
  std::string text = "(";
  for (const int64_t extent : shape) {
    if (text.size() > 1) text += ", ";
    text += extent == -1 ? "?" : std::to_string(extent);
  }
  return text + ")";
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int axis = rank_of(shape) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * shape[axis];
  }
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto extent = result.end() - rank_of(shorter);
  for (const int64_t other : shorter) {
    if (*extent == 1) *extent = other;
    if (other != 1 && other != *extent) {
      fail("shapes {} and {} do not match", to_string(a), to_string(b));
    }
    ++extent;
  }
  return result;
}

Shape broadcast_strides(const Shape& shape, const Shape& target) {
  Shape strides = strides_of(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), target.size() - shape.size(), 0);
  return strides;
}

int64_t offset_of(int64_t index, std::span<const int64_t> shape, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = shape.size(); axis-- > 0;) {
    offset += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return offset;
}

int normalized_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("there is no axis {} in an array of {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes identity_order(int rank) {
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Axes inverse_order(const Axes& order) {
  Axes inverse(order.size());
  for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int>(i);
  return inverse;
}

Axes move_axis_order(int rank, int from, int to) {
  Axes order = identity_order(rank);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

}  // namespace cnnscope
