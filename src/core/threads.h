#pragma once

#include <cstdint>
#include <functional>

#include "cnnscope/threads.h"

namespace cnnscope {

/// The number of cores that this process may use.
int available_cores();

/// How many threads a parallel loop started here would use: one, without a ThreadScope.
int thread_count();

/// Calls task(0) to task(count - 1). Each thread starts on its own run of consecutive indices.
/// A loop inside a task runs on that task's thread. The first exception is thrown again here.
void parallel_for(int64_t count, const std::function<void(int64_t)>& task);

/// Splits [0, count) into ranges and calls task(begin, end) on each. `values_each` is roughly how
/// many values one item touches; small loops stay on the caller.
void parallel_ranges(int64_t count, int64_t values_each,
                     const std::function<void(int64_t, int64_t)>& task);

/// For benchmarks. While it lives, this thread runs its parallel loops alone, split as they would
/// be for its thread count, and times their tasks.
struct LoopCensus {
  LoopCensus();
  ~LoopCensus();
  LoopCensus(const LoopCensus&) = delete;
  LoopCensus& operator=(const LoopCensus&) = delete;

  int64_t loops = 0;
  double seconds = 0;
  double shortest_task_seconds = 0;
};

}  // namespace cnnscope
