#include "core/workers.h"

#include <hwy/cache_control.h>

#include <chrono>
#include <system_error>
#include <thread>

namespace cnnscope {
namespace {

/// Long enough to bridge the gap between two layers, where waking from sleep would cost more.
constexpr std::chrono::microseconds kSpinTime{300};

/// Returns the new value once it is not `old`.
int await_change(const std::atomic<int>& value, int old) {
  const auto give_up = std::chrono::steady_clock::now() + kSpinTime;
  for (int spins = 1; value.load(std::memory_order_acquire) == old; ++spins) {
    hwy::Pause();
    if (spins % 64 == 0 && std::chrono::steady_clock::now() > give_up) value.wait(old);
  }
  return value.load(std::memory_order_acquire);
}

}  // namespace

Workers::Workers(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      std::thread(&Workers::serve, this, thread).detach();
  } catch (const std::system_error&) {
    // The threads that did start take the others' shares.
  }
}

void Workers::serve(int thread) {
  for (int seen = 0;;) {
    seen = await_change(loops_begun_, seen);
    take_tasks(thread);
  }
}

void Workers::take_tasks(int thread) {
  int done = 0;
  for (int i = 0; i < threads(); ++i) {
    std::atomic<uint64_t>& share = shares_[(thread + i) % threads()].range;
    for (uint64_t range = share.load(); static_cast<uint32_t>(range) < range >> 32;) {
      const uint64_t rest = i == 0 ? range + 1 : range - (uint64_t{1} << 32);
      if (!share.compare_exchange_weak(range, rest)) continue;
      // Holding a task keeps its loop from ending, so this is that loop's function.
      (*task_)(i == 0 ? static_cast<uint32_t>(range) : rest >> 32);
      ++done;
      range = share.load();
    }
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done) unfinished_.notify_one();
}

void Workers::run(uint32_t count, const std::function<void(int64_t)>& task) {
  task_ = &task;
  unfinished_.store(static_cast<int>(count), std::memory_order_relaxed);
  const auto boundary = [&](uint64_t i) { return (count * i + threads() - 1) / threads(); };
  for (int i = 0; i < threads(); ++i) {
    shares_[i].range.store(boundary(i + 1) << 32 | boundary(i), std::memory_order_release);
  }
  ++loops_begun_;
  loops_begun_.notify_all();
  take_tasks(0);
  for (int left = unfinished_.load(); left != 0;) left = await_change(unfinished_, left);
}

}  // namespace cnnscope
