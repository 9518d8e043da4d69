#include "kernels/peak.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <limits>
#include <vector>

#include "cnnscope/tensor.h"
#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/peak.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

/// Enough independent sums to hide the latency, and few enough for 16 registers.
constexpr int kChains = 12;

/// Does `rounds` x kChains vector multiply-adds on registers, and returns their number of values.
int64_t spin(int64_t rounds, float* result) {
  Vec sums[kChains];
  CNNSCOPE_UNROLL
  for (int i = 0; i < kChains; ++i) sums[i] = splat(*result + i);
  const Vec factor = splat(*result);
  const Vec term = splat(*result + 1);
  for (int64_t round = 0; round < rounds; ++round) {
    CNNSCOPE_UNROLL
    for (int i = 0; i < kChains; ++i) sums[i] = hn::MulAdd(sums[i], factor, term);
  }
  Vec total = zeros();
  CNNSCOPE_UNROLL
  for (int i = 0; i < kChains; ++i) total = total + sums[i];
  *result = sum_of_lanes(total);
  return rounds * kChains * kLanes;
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(spin);

namespace {

/// The shortest of several tries at running `task` once on every thread.
double best_seconds(int tries, const std::function<void(int64_t)>& task) {
  double best = std::numeric_limits<double>::infinity();
  for (int i = 0; i < tries; ++i) {
    const auto start = std::chrono::steady_clock::now();
    parallel_for(thread_count(), task);
    best = std::min(
        best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

}  // namespace

double peak_flops() {
  std::vector<int64_t> done(thread_count());
  const double seconds = best_seconds(20, [&](int64_t thread) {
    float value = 0.5F;
    done[thread] = HWY_DYNAMIC_DISPATCH(spin)(1'000'000, &value);
  });
  return 2.0 * done[0] * thread_count() / seconds;
}

double peak_copy_bytes_per_second() {
  const int64_t threads = thread_count();
  const int64_t each = (int64_t{32} << 20) / threads;
  const Tensor from = Tensor::filled({threads, each}, 1);
  Tensor to(from.shape());
  const double seconds = best_seconds(5, [&](int64_t thread) {
    std::memcpy(to.data() + thread * each, from.data() + thread * each, each * sizeof(float));
  });
  return 2.0 * sizeof(float) * from.size() / seconds;
}

}  // namespace cnnscope::kernels
#endif
