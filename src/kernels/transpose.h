#pragma once

#include <cstdint>

namespace cnnscope::kernels {

/// A matrix of 4-byte values at any alignment. Strides count values, and may be 0.
struct MatrixView {
  const void* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// Copies a matrix, bit for bit, into rows that start `out_stride` apart.
void copy_matrix(MatrixView source, int64_t rows, int64_t columns, float* out, int64_t out_stride);

}  // namespace cnnscope::kernels
