#pragma once

#include "cnnscope/tensor.h"
#include "kernels/transpose.h"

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
class StridedCopy {
 public:
  StridedCopy(const Shape& shape, const Shape& from_strides, const Shape& to_strides);
  void operator()(const float* from, float* to) const;

 private:
  /// A stack of matrices, which are its last two axes.
  StridedLoop loop_;
  /// Where it has any ways, each value of a matrix stands for that many.
  kernels::Interleaving interleaving_;
};

void fill(Tensor& tensor, float value);

/// Whether transposing by `order` moves only axes of extent 1.
bool keeps_memory_order(const Shape& shape, const Axes& order);

}  // namespace cnnscope::prim
