// Also built alone under ThreadSanitizer. Tasks write plain values, so that it sees any order that
// the pool fails to give.
#include "core/threads.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>
#include <thread>
#include <vector>

#include "cnnscope/error.h"
#include "cnnscope/interrupt.h"
#include "core/memory.h"

namespace cnnscope {
namespace {

/// Short loops of many lengths. Each reads what other threads wrote in the one before.
void check_chained_loops(int threads) {
  const ThreadScope scope(threads);
  std::vector<int64_t> values(40), next(40), want(40);
  for (int64_t loop = 0; loop < 1000; ++loop) {
    const int64_t count = loop % 41;
    parallel_for(count, [&](int64_t i) { next[i] = values[count - 1 - i] + i; });
    parallel_for(count, [&](int64_t i) { values[i] += next[i] % 7; });
    const std::vector<int64_t> before = want;
    for (int64_t i = 0; i < count; ++i) want[i] += (before[count - 1 - i] + i) % 7;
    ASSERT_EQ(values, want);
  }
}

TEST(Threads, EachLoopSeesTheOneBefore) {
  for (const int threads : {1, 2, 3, 7}) check_chained_loops(threads);
}

TEST(Threads, CallersOnSeveralThreadsPassPoolsBetweenThem) {
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (const int threads : {2, 3, 2}) check_chained_loops(threads);
    });
  }
}

TEST(Threads, EveryWorkerWakesFromItsSleep) {
  const ThreadScope scope(4);
  std::vector<std::thread::id> ran_on(4);
  for (int loop = 0; loop < 50; ++loop) {
    std::this_thread::sleep_for(std::chrono::microseconds(20 * loop));
    std::latch all_here(4);
    parallel_for(4, [&](int64_t i) {
      all_here.arrive_and_wait();
      ran_on[i] = std::this_thread::get_id();
    });
    for (const auto id : ran_on) ASSERT_EQ(std::ranges::count(ran_on, id), 1);
  }
}

TEST(Threads, ALoopInsideATaskStaysOnItsThread) {
  const ThreadScope scope(3);
  std::vector<int> runs(100);
  parallel_for(100, [&](int64_t i) {
    const ThreadScope inner(5);
    const std::thread::id own = std::this_thread::get_id();
    parallel_for(4, [&](int64_t) { runs[i] += std::this_thread::get_id() == own ? 1 : 0; });
  });
  EXPECT_EQ(runs, std::vector(100, 4));
}

TEST(Threads, RangesCoverEveryItemOnce) {
  const ThreadScope scope(3);
  for (const int64_t count : {0, 1, 31, 32, 1000, 4099}) {
    std::vector<int> runs(count);
    parallel_ranges(count, 1024, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++runs[i];
    });
    EXPECT_EQ(runs, std::vector(count, 1));
  }
}

TEST(Threads, AnErrorArrivesWhenNoTaskIsStillRunning) {
  const ThreadScope scope(3);
  for (int loop = 0; loop < 50; ++loop) {
    std::latch all_here(3);
    std::vector<int> ended(3);
    const auto task = [&](int64_t i) {
      all_here.arrive_and_wait();
      ended[i] = 1;
      if (i != loop % 3) throw Error("stop");
    };
    EXPECT_THROW(parallel_for(3, task), Error);
    ASSERT_EQ(ended, std::vector(3, 1));
  }
}

TEST(Threads, AnInterruptionEndsALoopAndLeavesThePoolUsable) {
  {
    const ThreadScope scope(3);
    const InterruptScope interrupts([] { throw Error("stop"); });
    const auto nap = [](int64_t) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); };
    EXPECT_THROW(parallel_for(100'000, nap), Error);
  }
  check_chained_loops(3);
}

TEST(Threads, PooledMemoryPassesFromOneThreadToAnother) {
  const ThreadScope scope(4);
  constexpr int64_t kValues = 4096;
  std::vector<std::shared_ptr<void>> blocks(16);
  for (int64_t loop = 0; loop < 30; ++loop) {
    parallel_for(16, [&](int64_t task) {
      const int64_t i = (task + loop) % 16;
      if (const auto* old = static_cast<const int64_t*>(blocks[i].get())) {
        EXPECT_EQ(std::count(old, old + kValues, (loop - 1) * 16 + i), kValues);
      }
      blocks[i] = allocate(kValues * sizeof(int64_t));
      std::fill_n(static_cast<int64_t*>(blocks[i].get()), kValues, loop * 16 + i);
    });
  }
}

}  // namespace
}  // namespace cnnscope
