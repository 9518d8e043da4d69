#include "kernels/epilogue.h"

#include <algorithm>
#include <vector>

#include "core/shape.h"
#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/epilogue.cpp"
#include <hwy/foreach_target.h>

#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

void run_epilogue(const float* values, int64_t channels, int64_t offset, int64_t count,
                  Epilogue epilogue) {
  // The values go as one long row, whatever the channel count. For that, each per-channel operand
  // is continued periodically, so that a run may start at any channel.
  constexpr int V = 8;
  constexpr int64_t kRun = V * kLanes;
  thread_local std::vector<Stage> stages;
  thread_local std::vector<float> periodic;
  if (channels % kRun != 0 || offset % kRun != 0) {
    stages.assign(epilogue.begin(), epilogue.end());
    periodic.resize(std::count_if(stages.begin(), stages.end(), std::mem_fn(&Stage::per_channel)) *
                    (channels + kRun));
    float* next = periodic.data();
    for (Stage& stage : stages) {
      if (!stage.per_channel()) continue;
      for (int64_t i = 0; i < channels + kRun; i += channels) {
        std::copy_n(stage.operand, std::min(channels, channels + kRun - i), next + i);
      }
      stage.operand = next;
      next += channels + kRun;
    }
    epilogue = stages;
  }

  const int64_t advance = kRun % channels;
  int64_t channel = offset % channels;
  int64_t done = 0;
  for (; done + kRun <= count; done += kRun) {
    Vec run[1][V];
    CNNSCOPE_UNROLL
    for (int v = 0; v < V; ++v) run[0][v] = load(values + done + v * kLanes);
    const int64_t row = offset + done - channel;
    finish_vectors(run, &row, channel, epilogue);
    channel += channel + advance >= channels ? advance - channels : advance;
  }
  if (done == count) return;
  float rest[kRun] = {};
  std::copy(values + done, values + count, rest);
  const int64_t row = offset + done - channel;
  finish_ragged<1>(rest, 0, &row, channel, count - done, epilogue);
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_epilogue);

void apply_epilogue(const float* values, int64_t channels, int64_t offset, int64_t count,
                    Epilogue epilogue) {
  HWY_DYNAMIC_DISPATCH(run_epilogue)(values, channels, offset, count, epilogue);
}

void apply_epilogue(std::span<const float> result, int64_t channels, Epilogue epilogue) {
  constexpr int64_t kBlock = 256;
  const int64_t size = std::ssize(result);
  parallel_ranges(ceil_div(size, kBlock), kBlock, [&](int64_t begin, int64_t end) {
    const int64_t offset = begin * kBlock;
    apply_epilogue(result.data() + offset, channels, offset, std::min(end * kBlock, size) - offset,
                   epilogue);
  });
}

}  // namespace cnnscope::kernels
#endif
