#include "kernels/transpose.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/transpose.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

HWY_INLINE const uint8_t* address(const MatrixView& matrix, int64_t row, int64_t column) {
  return static_cast<const uint8_t*>(matrix.data) +
         (row * matrix.row_stride + column * matrix.column_stride) * 4;
}

void copy_singly(const MatrixView source, int64_t row_begin, int64_t row_end, int64_t column_begin,
                 int64_t column_end, float* out, int64_t out_stride) {
  // The longer loop goes inside, as one side may be as short as an image's three channels.
  if (column_end - column_begin < 8 && row_end - row_begin >= 8) {
    for (int64_t column = column_begin; column < column_end; ++column) {
      const uint8_t* from = address(source, 0, column);
      const int64_t step = source.row_stride * 4;
      for (int64_t row = row_begin; row < row_end; ++row) {
        std::memcpy(out + row * out_stride + column, from + row * step, 4);
      }
    }
    return;
  }
  for (int64_t row = row_begin; row < row_end; ++row) {
    const uint8_t* from = address(source, row, 0);
    const int64_t step = source.column_stride * 4;
#pragma GCC unroll 8
    for (int64_t column = column_begin; column < column_end; ++column) {
      std::memcpy(out + row * out_stride + column, from + column * step, 4);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
/// For a source whose columns are contiguous, in blocks of 4 x 4. Both sizes are multiples of 4.
void turn_over(const MatrixView source, int64_t rows, int64_t columns, float* out,
               int64_t out_stride) {
  const hn::Full128<float> four;
  const hn::Repartition<uint64_t, decltype(four)> pairs;
  // A cache line of output at a time.
  for (int64_t band = 0; band < columns; band += 16) {
    const int64_t band_end = std::min(columns, band + 16);
    for (int64_t row = 0; row < rows; row += 4) {
      for (int64_t column = band; column < band_end; column += 4) {
        hn::Vec<decltype(four)> in[4];
        CNNSCOPE_UNROLL
        for (int i = 0; i < 4; ++i) in[i] = load_bytes(four, address(source, row, column + i));
        const auto put = [&](int i, auto front, auto back) HWY_ATTR {
          const auto a = hn::BitCast(pairs, front);
          const auto b = hn::BitCast(pairs, back);
          float* to = out + (row + i) * out_stride + column;
          hn::StoreU(hn::BitCast(four, hn::InterleaveLower(pairs, a, b)), four, to);
          hn::StoreU(hn::BitCast(four, hn::InterleaveUpper(pairs, a, b)), four, to + out_stride);
        };
        put(0, hn::InterleaveLower(four, in[0], in[1]), hn::InterleaveLower(four, in[2], in[3]));
        put(2, hn::InterleaveUpper(four, in[0], in[1]), hn::InterleaveUpper(four, in[2], in[3]));
      }
    }
  }
}

/// A vector of every Nth value, as a pixel shuffle takes. Reads N - 1 values past the last.
template <int N>
HWY_INLINE Vec load_every(const uint8_t* from) {
  if constexpr (N == 1) {
    return load_bytes(kFloats, from);
  } else {
    return hn::ConcatEven(kFloats, load_every<N / 2>(from + N / 2 * kLanes * 4),
                          load_every<N / 2>(from));
  }
}

template <int N>
void copy_every(const MatrixView source, int64_t rows, int64_t columns, float* out,
                int64_t out_stride) {
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* from = address(source, row, 0);
    for (int64_t i = 0; i < columns; i += kLanes) {
      store(load_every<N>(from + i * N * 4), out + row * out_stride + i);
    }
  }
}
#endif

void run_copy(MatrixView source, int64_t rows, int64_t columns, float* out, int64_t out_stride) {
  int64_t done_rows = 0;
  int64_t done_columns = 0;
  if (source.column_stride == 1 && columns >= 128) {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(out + row * out_stride, address(source, row, 0), columns * 4);
    }
    return;
  }
#if HWY_TARGET != HWY_SCALAR
  if (source.column_stride == 1) {
    const int64_t whole = columns / kLanes * kLanes;
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* from = address(source, row, 0);
      float* to = out + row * out_stride;
      for (int64_t i = 0; i < whole; i += kLanes) store(load_bytes(kFloats, from + i * 4), to + i);
      if (whole != columns) copy_few(from + whole * 4, columns - whole, to + whole);
    }
    return;
  }
  if (source.row_stride == 1) {
    done_rows = rows / 4 * 4;
    done_columns = columns / 4 * 4;
    turn_over(source, done_rows, done_columns, out, out_stride);
  } else if ((source.column_stride == 2 || source.column_stride == 4) && source.row_stride >= 4) {
    // Only the last row has nothing after it to read into.
    done_rows = std::max<int64_t>(rows - 1, 0);
    done_columns = columns / kLanes * kLanes;
    (source.column_stride == 2 ? copy_every<2> : copy_every<4>)(source, done_rows, done_columns,
                                                                out, out_stride);
  }
#endif
  copy_singly(source, 0, done_rows, done_columns, columns, out, out_stride);
  copy_singly(source, done_rows, rows, 0, columns, out, out_stride);
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_copy);

void copy_matrix(MatrixView source, int64_t rows, int64_t columns, float* out, int64_t out_stride) {
  HWY_DYNAMIC_DISPATCH(run_copy)(source, rows, columns, out, out_stride);
}

}  // namespace cnnscope::kernels
#endif
