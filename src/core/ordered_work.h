#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "cnnscope/error.h"
#include "cnnscope/interrupt.h"
#include "core/threads.h"

namespace cnnscope {

/// Makes items 0 to count - 1, each on one thread, and hands them to the caller in order. No thread
/// waits for the others, as it would after each parallel loop, and only a few items exist at once.
template <class Item>
class OrderedWork {
 public:
  /// Takes as many threads as the caller's ThreadScope has.
  OrderedWork(int64_t count, std::function<Item(int64_t)> make)
      : count_(count), make_(std::move(make)), slots_(kItemsPerThread * thread_count()) {}
  ~OrderedWork() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    has_room_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }
  OrderedWork(const OrderedWork&) = delete;
  OrderedWork& operator=(const OrderedWork&) = delete;

  /// The next item. Throws what making any item threw.
  Item next() {
    while (std::ssize(threads_) < std::min<int64_t>(thread_count(), count_)) {
      threads_.emplace_back(&OrderedWork::serve, this);
    }
    std::optional<Item>& slot = slots_[taken_ % slots_.size()];
    for (;;) {
      InterruptScope::poll();
      std::unique_lock lock(mutex_);
      has_item_.wait_for(lock, std::chrono::milliseconds(50), [&] { return slot || error_; });
      if (error_) std::rethrow_exception(error_);
      if (!slot) continue;
      Item item = std::move(*slot);
      slot.reset();
      ++taken_;
      has_room_.notify_all();
      return item;
    }
  }

 private:
  /// Lets the others go on while one thread decodes a large picture.
  static constexpr int64_t kItemsPerThread = 4;

  void serve() {
    const InterruptScope stop([&] {
      if (stopping_) throw Error("stopped");
    });
    std::unique_lock lock(mutex_);
    try {
      for (;;) {
        has_room_.wait(lock, [&] { return stopping_ || begun_ < taken_ + std::ssize(slots_); });
        if (stopping_ || begun_ == count_) return;
        const int64_t number = begun_++;
        lock.unlock();
        Item item = make_(number);
        lock.lock();
        slots_[number % slots_.size()] = std::move(item);
        if (number == taken_) has_item_.notify_one();
      }
    } catch (...) {
      if (!lock.owns_lock()) lock.lock();
      if (!error_) error_ = std::current_exception();
      has_item_.notify_one();
    }
  }

  int64_t count_;
  std::function<Item(int64_t)> make_;
  std::mutex mutex_;
  std::condition_variable has_item_;
  std::condition_variable has_room_;
  std::vector<std::optional<Item>> slots_;
  int64_t begun_ = 0;
  int64_t taken_ = 0;
  std::atomic<bool> stopping_ = false;
  std::exception_ptr error_;
  std::vector<std::thread> threads_;
};

}  // namespace cnnscope
