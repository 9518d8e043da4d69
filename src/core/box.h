#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cnnscope/tensor.h"

namespace cnnscope {

/// The positions `first` to `last` along an axis, both included. They may lie outside the array,
/// in its padding, which is how receptive fields are defined.
struct Interval {
  int64_t first = 0;
  int64_t last = -1;

  /// Every position, however long the axis: what a global pooling reads.
  static constexpr Interval all() { return {-kFar, kFar}; }

  bool empty() const { return last < first; }
  bool is_all() const { return first <= -kFar || last >= kFar; }
  int64_t size() const { return empty() ? 0 : last - first + 1; }
  /// The part inside an axis of this extent.
  Interval clipped(int64_t extent) const {
    return {std::max<int64_t>(first, 0), std::min(last, extent - 1)};
  }
  /// The smallest interval that holds both.
  Interval joined(const Interval& other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(first, other.first), std::max(last, other.last)};
  }
  /// Applies `rule` to an ordinary interval. Nothing stays nothing, and everything everything.
  template <class Rule>
  Interval mapped(const Rule& rule) const {
    if (empty()) return {};
    if (is_all()) return all();
    const Interval result = rule(*this);
    return result.is_all() ? all() : result;
  }
  bool operator==(const Interval&) const = default;

 private:
  // Small enough that multiplying by any allowed stride cannot overflow.
  static constexpr int64_t kFar = int64_t{1} << 36;
};

/// One interval for each axis of an array.
using Box = std::vector<Interval>;

inline Box whole_box(const Shape& shape) { return {shape.size(), Interval::all()}; }

}  // namespace cnnscope
