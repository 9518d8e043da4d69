#include "kernels/dense.h"

#include <algorithm>
#include <vector>

#include "core/shape.h"
#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dense.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

HWY_INLINE Vec load_weights(const std::byte* from, int64_t left) {
  if (HWY_LIKELY(left >= kLanes)) return load_bytes(kFloats, from);
  float lanes[kLanes] = {};
  copy_few(from, left, lanes);
  return load(lanes);
}

/// Adds N rows of weights, each times its input, to `sums`.
template <int N>
HWY_INLINE void add_rows(const float* x, const std::byte* weights, int64_t stride, int64_t count,
                         float* sums) {
  Vec inputs[N];
  CNNSCOPE_UNROLL
  for (int i = 0; i < N; ++i) inputs[i] = splat(x[i]);
  for (int64_t n = 0; n < count; n += kLanes) {
    Vec sum = load(sums + n);
    CNNSCOPE_UNROLL
    for (int i = 0; i < N; ++i) {
      prefetch(reinterpret_cast<uintptr_t>(weights) + ((i + N) * stride + n) * 4);
      sum = hn::MulAdd(inputs[i], load_weights(weights + (i * stride + n) * 4, count - n), sum);
    }
    store(sum, sums + n);
  }
}

/// The dot products of x with N rows of weights.
template <int N>
HWY_INLINE void dot_rows(const float* x, const std::byte* weights, int64_t stride, int64_t depth,
                         float* sums) {
  Vec partial[N];
  CNNSCOPE_UNROLL
  for (int i = 0; i < N; ++i) partial[i] = zeros();
  for (int64_t k = 0; k < depth; k += kLanes) {
    const Vec inputs = load_up_to(x + k, depth - k);
    CNNSCOPE_UNROLL
    for (int i = 0; i < N; ++i) {
      partial[i] =
          hn::MulAdd(inputs, load_weights(weights + (i * stride + k) * 4, depth - k), partial[i]);
    }
  }
  CNNSCOPE_UNROLL
  for (int i = 0; i < N; ++i) sums[i] = sum_of_lanes(partial[i]);
}

/// Outputs [first, first + count) of one row. `sums` has room for whole vectors.
void multiply_row(const float* x, int64_t depth, const WeightView& weights, int64_t first,
                  int64_t count, float* sums) {
  const int64_t origin = weights.taps[0] + first * weights.output_stride;
  int64_t i = 0;
  if (weights.output_stride == 1) {
    const int64_t stride = weights.input_stride;
    std::fill_n(sums, round_up(count, kLanes), 0.F);
    for (; i + 4 <= depth; i += 4)
      add_rows<4>(x + i, weights.at(origin + i * stride), stride, count, sums);
    for (; i < depth; ++i) add_rows<1>(x + i, weights.at(origin + i * stride), stride, count, sums);
  } else {
    const int64_t stride = weights.output_stride;
    for (; i + 4 <= count; i += 4)
      dot_rows<4>(x, weights.at(origin + i * stride), stride, depth, sums + i);
    for (; i < count; ++i) dot_rows<1>(x, weights.at(origin + i * stride), stride, depth, sums + i);
  }
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(multiply_row);

void multiply_unpacked(const Convolution& convolution, const float* input,
                       const WeightView& weights, Epilogue epilogue) {
  const int64_t depth = convolution.inputs;
  const int64_t outputs = convolution.outputs;
  // One range a thread, because long runs of each row of weights stream best.
  const int64_t blocks = ceil_div(outputs, kStreamAlignment);
  const int64_t tasks = std::min<int64_t>(depth * outputs < 32768 ? 1 : thread_count(), blocks);
  parallel_for(tasks, [&](int64_t task) {
    const int64_t first = blocks * task / tasks * kStreamAlignment;
    const int64_t count = std::min(outputs, blocks * (task + 1) / tasks * kStreamAlignment) - first;
    std::vector<float> sums(round_up(count, kStreamAlignment));
    for (int64_t row = 0; row < convolution.grid.positions(); ++row) {
      HWY_DYNAMIC_DISPATCH(multiply_row)
      (input + row * depth, depth, weights, first, count, sums.data());
      apply_epilogue(sums.data(), outputs, row * outputs + first, count, epilogue);
    }
  });
}

}  // namespace cnnscope::kernels
#endif
