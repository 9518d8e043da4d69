#include "kernels/reduce.h"

#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include "kernels/epilogue-inl.h"
#include "kernels/math-inl.h"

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

/// Rows go through a normalisation side by side, because each one alone would wait for its sums.
constexpr int kRowsAtOnce = 6;

/// Calls visit(at, count) for each vector of a row, where the last `count` may be short.
template <class Visit>
HWY_INLINE void across_row(int64_t columns, const Visit& visit) {
  int64_t at = 0;
  for (; at + kLanes <= columns; at += kLanes) visit(at, kLanes);
  if (at < columns) visit(at, columns - at);
}

HWY_INLINE Vec first_lanes(Vec v, int64_t count, Vec others) {
  return count == kLanes ? v : hn::IfThenElse(hn::FirstN(kFloats, count), v, others);
}

#define CNNSCOPE_EACH_ROW CNNSCOPE_UNROLL for (int r = 0; r < kRowsAtOnce; ++r)

void run_softmax(const float* matrix, int64_t rows, int64_t columns, bool logarithm, float* out) {
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    int64_t starts[kRowsAtOnce];
    Vec largest[kRowsAtOnce], sums[kRowsAtOnce], last[kRowsAtOnce];
    CNNSCOPE_EACH_ROW {
      starts[r] = std::min(first + r, rows - 1) * columns;
      largest[r] = splat(-kInfinity);
      sums[r] = last[r] = zeros();
    }
    const auto read = [&](const float* from, int r, int64_t at, int64_t count)
                          HWY_ATTR { return load_up_to(from + starts[r] + at, count); };
    across_row(columns, [&](int64_t at, int64_t count) HWY_ATTR {
      CNNSCOPE_EACH_ROW {
        largest[r] =
            hn::Max(largest[r], first_lanes(read(matrix, r, at, count), count, largest[r]));
      }
    });
    CNNSCOPE_EACH_ROW largest[r] = hn::MaxOfLanes(kFloats, largest[r]);
    across_row(columns, [&](int64_t at, int64_t count) HWY_ATTR {
      CNNSCOPE_EACH_ROW {
        last[r] = exponential(read(matrix, r, at, count) - largest[r]);
        sums[r] += first_lanes(last[r], count, zeros());
        if (count == kLanes) store(last[r], out + starts[r] + at);
      }
    });
    CNNSCOPE_EACH_ROW {
      const Vec sum = hn::SumOfLanes(kFloats, sums[r]);
      sums[r] = logarithm ? splat(std::log(hn::GetLane(sum))) : splat(1) / sum;
    }
    across_row(columns, [&](int64_t at, int64_t count) HWY_ATTR {
      // Rows may repeat, so all are read before any is written.
      Vec results[kRowsAtOnce];
      CNNSCOPE_EACH_ROW {
        results[r] = logarithm ? read(matrix, r, at, count) - largest[r] - sums[r]
                               : (count == kLanes ? read(out, r, at, count) : last[r]) * sums[r];
      }
      CNNSCOPE_EACH_ROW store_up_to(results[r], count, out + starts[r] + at);
    });
  }
}

void run_standardize(const float* matrix, int64_t begin, int64_t end, int64_t columns,
                     float epsilon, Epilogue epilogue) {
  constexpr int R = kRowsAtOnce;
  const Vec terms = splat(static_cast<float>(columns));
  for (; begin < end; begin += R) {
    int64_t starts[R];
    Vec means[R], scales[R];
    CNNSCOPE_EACH_ROW {
      starts[r] = std::min(begin + r, end - 1) * columns;
      means[r] = scales[r] = zeros();
    }
    across_row(columns, [&](int64_t at, int64_t count) HWY_ATTR {
      CNNSCOPE_EACH_ROW means[r] += load_up_to(matrix + starts[r] + at, count);
    });
    CNNSCOPE_EACH_ROW means[r] = hn::SumOfLanes(kFloats, means[r]) / terms;
    const auto centred = [&](int r, int64_t at, int64_t count) HWY_ATTR {
      return first_lanes(load_up_to(matrix + starts[r] + at, count) - means[r], count, zeros());
    };
    across_row(columns, [&](int64_t at, int64_t count) HWY_ATTR {
      CNNSCOPE_EACH_ROW {
        const Vec x = centred(r, at, count);
        scales[r] = hn::MulAdd(x, x, scales[r]);
      }
    });
    CNNSCOPE_EACH_ROW {
      scales[r] = splat(1) / hn::Sqrt(hn::SumOfLanes(kFloats, scales[r]) / terms + splat(epsilon));
    }
    across_row(columns, [&](int64_t at, int64_t count) HWY_ATTR {
      Vec tile[R][1];
      CNNSCOPE_EACH_ROW tile[r][0] = centred(r, at, count) * scales[r];
      finish_tile(tile, starts, at, count, epilogue);
    });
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

void standardize_rows(const float* matrix, int64_t begin, int64_t end, int64_t columns,
                      float epsilon, Epilogue epilogue) {
  HWY_DYNAMIC_DISPATCH(run_standardize)(matrix, begin, end, columns, epsilon, epilogue);
}

}  // namespace cnnscope::kernels
#endif
