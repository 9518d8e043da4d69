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
  }
#endif
  copy_singly(source, 0, done_rows, done_columns, columns, out, out_stride);
  copy_singly(source, done_rows, rows, 0, columns, out, out_stride);
}

/// Moves whole vectors of one row from column `i` on, and returns the first column that is left.
template <int N, bool kSeparates, class Tag>
HWY_INLINE int64_t interleave_vectors(Tag tag, const std::array<int64_t, 4>& planes, int64_t i,
                                      int64_t columns, const float* from, float* to) {
  for (constexpr int64_t kStep = hn::MaxLanes(tag); i + kStep <= columns; i += kStep) {
    hn::Vec<Tag> v[N];
    if constexpr (kSeparates) {
      if constexpr (N == 2) hn::LoadInterleaved2(tag, from + i * N, v[0], v[1]);
      if constexpr (N == 3) hn::LoadInterleaved3(tag, from + i * N, v[0], v[1], v[2]);
      if constexpr (N == 4) hn::LoadInterleaved4(tag, from + i * N, v[0], v[1], v[2], v[3]);
      CNNSCOPE_UNROLL
      for (int way = 0; way < N; ++way) hn::StoreU(v[way], tag, to + planes[way] + i);
    } else {
      CNNSCOPE_UNROLL
      for (int way = 0; way < N; ++way) v[way] = hn::LoadU(tag, from + planes[way] + i);
      if constexpr (N == 2) hn::StoreInterleaved2(v[0], v[1], tag, to + i * N);
      if constexpr (N == 3) hn::StoreInterleaved3(v[0], v[1], v[2], tag, to + i * N);
      if constexpr (N == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], tag, to + i * N);
    }
  }
  return i;
}

template <int N, bool kSeparates>
void interleave_rows(const std::array<int64_t, 4> planes, int64_t rows, int64_t columns,
                     const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  for (; rows > 0; --rows, from += from_stride, to += to_stride) {
    int64_t i = interleave_vectors<N, kSeparates>(kFloats, planes, 0, columns, from, to);
    i = interleave_vectors<N, kSeparates>(hn::CappedTag<float, 4>(), planes, i, columns, from, to);
    for (; i < columns; ++i) {
      CNNSCOPE_UNROLL
      for (int way = 0; way < N; ++way) {
        const int64_t planar = planes[way] + i;
        const int64_t packed = i * N + way;
        std::memcpy(to + (kSeparates ? planar : packed), from + (kSeparates ? packed : planar), 4);
      }
    }
  }
}

void run_interleaved(const Interleaving& interleaving, int64_t rows, int64_t columns,
                     const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  constexpr decltype(&interleave_rows<2, false>) kByWays[3][2] = {
      {interleave_rows<2, false>, interleave_rows<2, true>},
      {interleave_rows<3, false>, interleave_rows<3, true>},
      {interleave_rows<4, false>, interleave_rows<4, true>}};
  kByWays[interleaving.ways - 2][interleaving.separates](interleaving.planes, rows, columns, from,
                                                         from_stride, to, to_stride);
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_copy);
HWY_EXPORT(run_interleaved);

void copy_matrix(MatrixView source, int64_t rows, int64_t columns, float* out, int64_t out_stride) {
  HWY_DYNAMIC_DISPATCH(run_copy)(source, rows, columns, out, out_stride);
}

void copy_interleaved(const Interleaving& interleaving, int64_t rows, int64_t columns,
                      const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(run_interleaved)
  (interleaving, rows, columns, from, from_stride, to, to_stride);
}

}  // namespace cnnscope::kernels
#endif
