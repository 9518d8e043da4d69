#pragma once

#include <cstdint>

#include "kernels/epilogue.h"
#include "kernels/functions.h"

namespace cnnscope::kernels {

/// Reduces each column of a dense matrix, of at least one row, to one value. `mean` only sums.
void reduce_columns(ReduceOp op, const float* matrix, int64_t rows, int64_t columns, float* out);

/// Softmax, or its logarithm, along each row. `out` may not be `matrix`.
void softmax_rows(const float* matrix, int64_t rows, int64_t columns, bool logarithm, float* out);

/// (x - mean) / sqrt(variance + epsilon) along each of the rows [begin, end).
void standardize_rows(const float* matrix, int64_t begin, int64_t end, int64_t columns,
                      float epsilon, Epilogue epilogue);

}  // namespace cnnscope::kernels
