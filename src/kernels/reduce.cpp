#include "kernels/reduce.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Folds a run of values into the lanes of one vector. `neutral` must leave a fold unchanged.
template <class Combine>
HWY_INLINE Vec fold_run(const float* values, int64_t count, float neutral, const Combine& combine) {
  Vec folded = splat(neutral);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) folded = combine(folded, load(values + i));
  if (i == count) return folded;
  return hn::IfThenElse(hn::FirstN(kFloats, count - i),
                        combine(folded, load_few(values + i, count - i)), folded);
}

template <class Combine>
HWY_INLINE void fold_columns(const float* matrix, int64_t rows, int64_t columns, float neutral,
                             float* out, const Combine& combine) {
  if (columns == 1) {
    float lanes[kLanes];
    store(fold_run(matrix, rows, neutral, combine), lanes);
    Vec folded = splat(lanes[0]);
    for (int64_t i = 1; i < std::min(rows, kLanes); ++i) folded = combine(folded, splat(lanes[i]));
    *out = hn::GetLane(folded);
    return;
  }
  constexpr int V = 4;
  int64_t c = 0;
  for (; c + V * kLanes <= columns; c += V * kLanes) {
    Vec folded[V];
    CNNSCOPE_UNROLL
    for (int v = 0; v < V; ++v) folded[v] = splat(neutral);
    for (int64_t row = 0; row < rows; ++row) {
      CNNSCOPE_UNROLL
      for (int v = 0; v < V; ++v) {
        folded[v] = combine(folded[v], load(matrix + row * columns + c + v * kLanes));
      }
    }
    CNNSCOPE_UNROLL
    for (int v = 0; v < V; ++v) store(folded[v], out + c + v * kLanes);
  }
  for (; c < columns; c += kLanes) {
    Vec folded = splat(neutral);
    for (int64_t row = 0; row < rows; ++row) {
      folded = combine(folded, load_up_to(matrix + row * columns + c, columns - c));
    }
    store_up_to(folded, columns - c, out + c);
  }
}

void run_reduce(ReduceOp op, const float* matrix, int64_t rows, int64_t columns, float* out) {
  const auto fold = [&](float neutral, auto combine)
                        HWY_ATTR { fold_columns(matrix, rows, columns, neutral, out, combine); };
  switch (op) {
    case ReduceOp::sum:
    case ReduceOp::mean:
      return fold(0, [](Vec x, Vec y) HWY_ATTR { return x + y; });
    case ReduceOp::product:
      return fold(1, [](Vec x, Vec y) HWY_ATTR { return x * y; });
    case ReduceOp::maximum:
      return fold(-kInfinity, [](Vec x, Vec y) HWY_ATTR { return larger(x, y); });
    case ReduceOp::minimum:
      return fold(kInfinity, [](Vec x, Vec y) HWY_ATTR { return smaller(x, y); });
    case ReduceOp::argmax:
    case ReduceOp::argmin:
      const float sign = op == ReduceOp::argmax ? 1 : -1;
      for (int64_t c = 0; c < columns; ++c) {
        int64_t best = 0;
        for (int64_t row = 1; row < rows; ++row) {
          if (sign * matrix[row * columns + c] > sign * matrix[best * columns + c]) best = row;
        }
        out[c] = static_cast<float>(best);
      }
  }
}

/// out = (row + shift) * scale
HWY_INLINE void shift_and_scale(const float* row, int64_t count, float shift, float scale,
                                float* out) {
  for (int64_t i = 0; i < count; i += kLanes) {
    store_up_to((load_up_to(row + i, count - i) + splat(shift)) * splat(scale), count - i, out + i);
  }
}

HWY_INLINE float sum_of(const float* row, int64_t count) {
  return sum_of_lanes(fold_run(row, count, 0, [](Vec x, Vec y) HWY_ATTR { return x + y; }));
}

HWY_INLINE float largest_of(const float* row, int64_t count) {
  const auto keep_larger = [](Vec x, Vec y) HWY_ATTR { return hn::Max(x, y); };
  return hn::GetLane(hn::MaxOfLanes(kFloats, fold_run(row, count, -kInfinity, keep_larger)));
}

void run_softmax(const float* matrix, int64_t rows, int64_t columns, bool logarithm, float* out) {
  // The exponential runs over all rows at once, because a segmenter's are shorter than a vector.
  for (int64_t at = 0; at < rows * columns; at += columns) {
    shift_and_scale(matrix + at, columns, -largest_of(matrix + at, columns), 1, out + at);
  }
  kernels::apply_unary({UnaryOp::exp}, out, rows * columns, out);
  for (int64_t at = 0; at < rows * columns; at += columns) {
    const float sum = sum_of(out + at, columns);
    if (logarithm)
      shift_and_scale(matrix + at, columns, -largest_of(matrix + at, columns), 1, out + at);
    shift_and_scale(out + at, columns, logarithm ? -std::log(sum) : 0, logarithm ? 1 : 1 / sum,
                    out + at);
  }
}

void run_standardize(const float* matrix, int64_t rows, int64_t columns, float epsilon,
                     float* out) {
  for (int64_t at = 0; at < rows * columns; at += columns) {
    const float mean = sum_of(matrix + at, columns) / columns;
    const auto add_square = [&](Vec sum, Vec x) HWY_ATTR {
      return hn::MulAdd(x - splat(mean), x - splat(mean), sum);
    };
    const float variance = sum_of_lanes(fold_run(matrix + at, columns, 0, add_square)) / columns;
    shift_and_scale(matrix + at, columns, -mean, 1 / std::sqrt(variance + epsilon), out + at);
  }
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_reduce);
HWY_EXPORT(run_softmax);
HWY_EXPORT(run_standardize);

void reduce_columns(ReduceOp op, const float* matrix, int64_t rows, int64_t columns, float* out) {
  HWY_DYNAMIC_DISPATCH(run_reduce)(op, matrix, rows, columns, out);
}

void softmax_rows(const float* matrix, int64_t rows, int64_t columns, bool logarithm, float* out) {
  HWY_DYNAMIC_DISPATCH(run_softmax)(matrix, rows, columns, logarithm, out);
}

void standardize_rows(const float* matrix, int64_t rows, int64_t columns, float epsilon,
                      float* out) {
  HWY_DYNAMIC_DISPATCH(run_standardize)(matrix, rows, columns, epsilon, out);
}

}  // namespace cnnscope::kernels
#endif
