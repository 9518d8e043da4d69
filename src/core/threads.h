#pragma once

#include <cstdint>
#include <functional>

namespace cnnscope {

/// The number of cores that this process may use.
int available_cores();

/// Lends worker threads to the calling thread's parallel loops until it ends. Without one, loops
/// run on the caller alone. Inside another scope or a parallel loop it changes nothing.
class ThreadScope {
 public:
  /// 0 means available_cores().
  explicit ThreadScope(int threads = 0);
  ~ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

 private:
  bool outermost_;
};

/// How many threads a parallel loop started here would use.
int thread_count();

/// Calls task(0) to task(count - 1). Each thread starts on its own run of consecutive indices.
/// A loop inside a task runs on that task's thread. The first exception is thrown again here.
void parallel_for(int64_t count, const std::function<void(int64_t)>& task);

/// Splits [0, count) into ranges and calls task(begin, end) on each. `values_each` is roughly how
/// many values one item touches; small loops stay on the caller.
void parallel_ranges(int64_t count, int64_t values_each,
                     const std::function<void(int64_t, int64_t)>& task);

}  // namespace cnnscope
