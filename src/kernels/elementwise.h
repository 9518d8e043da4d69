#pragma once

#include <cstdint>

#include "kernels/functions.h"

namespace cnnscope::kernels {

/// `out` may be `x`.
void apply_unary(const UnaryFunction& function, const float* x, int64_t count, float* out);

/// A run of values, or with `repeated` one value that stands for all of them.
struct Operand {
  const float* values;
  bool repeated = false;
  /// How far apart the runs are, where there are several.
  int64_t row_stride = 0;
};

/// Fills `rows` runs of `count` values, one after another.
void apply_binary(BinaryOp op, Operand x, Operand y, int64_t count, float* out, int64_t rows = 1);

}  // namespace cnnscope::kernels
