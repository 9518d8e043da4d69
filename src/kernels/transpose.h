#pragma once

#include <array>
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

/// Rows of `ways` planes on one side, and on the other rows in which the planes' values alternate,
/// as a picture's colours or a pixel shuffle's blocks do.
struct Interleaving {
  /// From 2 to 4.
  int ways = 0;
  /// Where each plane starts.
  std::array<int64_t, 4> planes = {};
  /// The planes are the target.
  bool separates = false;
};

/// Copies `rows` rows of `columns` values of each plane, bit for bit.
void copy_interleaved(const Interleaving& interleaving, int64_t rows, int64_t columns,
                      const float* from, int64_t from_stride, float* to, int64_t to_stride);

}  // namespace cnnscope::kernels
