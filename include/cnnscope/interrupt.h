#pragma once

#include <chrono>
#include <functional>

namespace cnnscope {

/// Lets a caller stop long work. While it exists, the library's calls on this thread call `check`
/// about every 50 ms. What `check` throws ends the call, and models and jobs stay usable.
/// `check` must not use the library.
class InterruptScope {
 public:
  explicit InterruptScope(std::function<void()> check);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

  /// Calls the check of this thread's innermost scope, if there is one and it is due.
  static void poll();

 private:
  std::function<void()> check_;
  std::chrono::steady_clock::time_point due_;
  InterruptScope* outer_;
};

}  // namespace cnnscope
