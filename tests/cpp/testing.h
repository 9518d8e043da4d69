#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cmath>
#include <functional>
#include <random>

#include "cnnscope/tensor.h"
#include "core/shape.h"

namespace cnnscope::testing {

class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool chance() { return between(0, 1) == 1; }
  Tensor tensor(const Shape& shape) {
    Tensor result(shape);
    for (float& value : result.values()) value = static_cast<float>(between(-9999, 9999)) / 5000;
    return result;
  }
  Axes order(int rank) {
    Axes axes = identity_order(rank);
    for (int i = rank - 1; i > 0; --i) std::swap(axes[i], axes[between(0, i)]);
    return axes;
  }

 private:
  std::mt19937 engine_;
};

/// Runs `body` once on each instruction set that this machine and this build have.
inline void on_every_target(const std::function<void()>& body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// Calls visit(coordinates) for each position of `shape`, in row-major order.
inline void for_each_position(const Shape& shape, const std::function<void(const Shape&)>& visit) {
  Shape at(shape.size());
  for (int64_t left = element_count(shape); left > 0; --left) {
    visit(at);
    for (size_t axis = shape.size(); axis-- > 0 && ++at[axis] == shape[axis];) at[axis] = 0;
  }
}

inline int64_t flat_index(const Shape& shape, const Shape& at) {
  int64_t index = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) index = index * shape[axis] + at[axis];
  return index;
}

/// Within `tolerance` of the expected peak, and not finite in the same places.
inline ::testing::AssertionResult close_to(const Tensor& got, const Tensor& want,
                                           double tolerance) {
  if (got.shape() != want.shape()) {
    return ::testing::AssertionFailure()
           << to_string(got.shape()) << " for " << to_string(want.shape());
  }
  double peak = 0;
  for (const float value : want.values()) {
    if (std::isfinite(value)) peak = std::max<double>(peak, std::abs(value));
  }
  for (int64_t i = 0; i < got.size(); ++i) {
    const float a = got.data()[i];
    const float b = want.data()[i];
    if (a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance * peak) continue;
    return ::testing::AssertionFailure()
           << "value " << i << " of " << to_string(got.shape()) << " is " << a << " for " << b;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace cnnscope::testing
