#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

namespace cnnscope {

/// Threads that help with one caller's short loops. They live as long as the process.
///
/// The caller waits only for tasks that have begun, never for a worker to turn up. Pools that end
/// each loop with a barrier lose a time slice for every layer when other programs want the cores.
class Workers {
 public:
  /// `threads` counts the caller.
  explicit Workers(int threads);
  ~Workers() = delete;

  int threads() const { return static_cast<int>(shares_.size()); }
  /// Each thread takes its own run of indices from the front, then others' from the back.
  /// `task` must not throw.
  void run(uint32_t count, const std::function<void(int64_t)>& task);

 private:
  static constexpr size_t kCacheLine = 64;

  /// The indices that nobody has taken yet: the first in the low half, the end in the high half.
  struct alignas(kCacheLine) Share {
    std::atomic<uint64_t> range = 0;
  };

  void serve(int thread);
  void take_tasks(int thread);

  std::vector<Share> shares_;
  alignas(kCacheLine) std::atomic<int> loops_begun_ = 0;
  const std::function<void(int64_t)>* task_ = nullptr;
  alignas(kCacheLine) std::atomic<int> unfinished_ = 0;
};

}  // namespace cnnscope
