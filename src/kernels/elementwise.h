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
};

void apply_binary(BinaryOp op, Operand x, Operand y, int64_t count, float* out);

}  // namespace cnnscope::kernels
