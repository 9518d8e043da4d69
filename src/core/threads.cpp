#include "core/threads.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <limits>
#include <mutex>
#include <thread>
#include <vector>

#include "cnnscope/interrupt.h"
#include "core/cgroup.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/workers.h"

namespace cnnscope {
namespace {

constexpr int kMostThreads = 1024;
/// Below this, handing work to another core costs more than doing it.
constexpr int64_t kSmallestTaskValues = 16384;
/// A few tasks each let a thread that was held up hand work to the others.
constexpr int64_t kTasksPerThread = 8;

/// Pools between scopes. Each scope has its own, so callers on several threads never queue.
class IdlePools {
 public:
  static IdlePools& instance() {
    static IdlePools* const pools = [] {
      pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                     [] {
                       // A child process has none of the workers.
                       instance().pools_.clear();
                       instance().mutex_.unlock();
                     });
      return new IdlePools;
    }();
    return *pools;
  }

  Workers* take(int threads) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(pools_.begin(), pools_.end(),
                                    [&](Workers* pool) { return pool->threads() == threads; });
    if (found == pools_.end()) return new Workers(threads);
    Workers* pool = *found;
    pools_.erase(found);
    return pool;
  }

  void give_back(Workers* pool) {
    const std::lock_guard lock(mutex_);
    pools_.push_back(pool);
  }

 private:
  std::mutex mutex_;
  std::vector<Workers*> pools_;
};

struct ThreadState {
  bool in_scope = false;
  int threads = 1;  // 0 until the cores are counted, which takes a system call
  bool in_task = false;
  Workers* pool = nullptr;  // taken by the scope's first parallel loop
  LoopCensus* census = nullptr;
};
thread_local ThreadState thread_state;

void run_timed(int64_t count, const std::function<void(int64_t)>& task, LoopCensus& census) {
  ++census.loops;
  for (int64_t index = 0; index < count; ++index) {
    const auto start = std::chrono::steady_clock::now();
    task(index);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    if (census.seconds == 0 || time.count() < census.shortest_task_seconds) {
      census.shortest_task_seconds = time.count();
    }
    census.seconds += time.count();
  }
}

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : std::max(1U, std::thread::hardware_concurrency());
  return static_cast<int>(std::min(cores, cgroup_limits().cores));
}

ThreadScope::ThreadScope(int threads)
    : outermost_(!thread_state.in_scope && !thread_state.in_task) {
  if (threads < 0 || threads > kMostThreads) {
    fail<UsageError>("the thread count must be from 1 to {}, not {}", kMostThreads, threads);
  }
  if (outermost_) thread_state = {.in_scope = true, .threads = threads};
}

ThreadScope::~ThreadScope() {
  if (!outermost_) return;
  if (thread_state.pool) IdlePools::instance().give_back(thread_state.pool);
  thread_state = {};
}

LoopCensus::LoopCensus() { thread_state.census = this; }

LoopCensus::~LoopCensus() { thread_state.census = nullptr; }

int thread_count() {
  if (thread_state.threads == 0) thread_state.threads = available_cores();
  return thread_state.in_task ? 1 : thread_state.threads;
}

void parallel_for(int64_t count, const std::function<void(int64_t)>& task) {
  if (count <= 1 || count > std::numeric_limits<int>::max() || thread_count() == 1) {
    for (int64_t index = 0; index < count; ++index) {
      if (!thread_state.in_task) InterruptScope::poll();
      task(index);
    }
    return;
  }
  struct {
    std::atomic<bool> failed = false;
    std::exception_ptr error;
  } outcome;
  const auto guarded = [&task, &outcome](int64_t index) {
    if (outcome.failed.load(std::memory_order_relaxed)) return;
    thread_state.in_task = true;
    try {
      InterruptScope::poll();
      task(index);
    } catch (...) {
      if (!outcome.failed.exchange(true)) outcome.error = std::current_exception();
    }
    thread_state.in_task = false;
  };
  if (thread_state.census) {
    run_timed(count, guarded, *thread_state.census);
  } else {
    if (!thread_state.pool) thread_state.pool = IdlePools::instance().take(thread_state.threads);
    thread_state.pool->run(count, guarded);
  }
  if (outcome.error) std::rethrow_exception(outcome.error);
}

void parallel_ranges(int64_t count, int64_t values_each,
                     const std::function<void(int64_t, int64_t)>& task) {
  if (count <= 0) return;
  const int64_t fewest_items = ceil_div(kSmallestTaskValues, std::max<int64_t>(values_each, 1));
  if (count < 2 * fewest_items) return task(0, count);
  const int64_t most_tasks = thread_count() == 1 ? 1 : thread_count() * kTasksPerThread;
  int64_t tasks = std::clamp<int64_t>(count / fewest_items, 1, most_tasks);
  if (tasks > thread_count()) tasks -= tasks % thread_count();
  parallel_for(tasks, [&](int64_t i) { task(count * i / tasks, count * (i + 1) / tasks); });
}

}  // namespace cnnscope
