#pragma once

#include "cnnscope/tensor.h"

namespace cnnscope::prim {

/// A loop over `shape` that steps through two arrays.
struct StridedLoop {
  Shape shape;
  Shape first;
  Shape second;

  /// The same loop with as few axes as possible, but no fewer than two.
  StridedLoop simplified() const;
};

/// Copies an array of `shape` between any two layouts, on all threads. Source strides may be 0.
void strided_copy(const Shape& shape, const float* from, const Shape& from_strides, float* to,
                  const Shape& to_strides);

void fill(Tensor& tensor, float value);

/// Whether transposing by `order` moves only axes of extent 1.
bool keeps_memory_order(const Shape& shape, const Axes& order);

}  // namespace cnnscope::prim
