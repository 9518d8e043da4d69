#include "cnnscope/interrupt.h"

#include <ctime>
#include <utility>

namespace cnnscope {
namespace {

/// Feels immediate, and makes a check that has to wait for a lock cheap.
constexpr std::chrono::milliseconds kCheckInterval{50};

thread_local InterruptScope* innermost_scope = nullptr;

/// The steady clock to the last few milliseconds, which is several times quicker to read.
std::chrono::steady_clock::time_point rough_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::steady_clock::time_point(std::chrono::seconds(now.tv_sec) +
                                               std::chrono::nanoseconds(now.tv_nsec));
}

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)),
      due_(rough_now() + kCheckInterval),
      outer_(std::exchange(innermost_scope, this)) {}

InterruptScope::~InterruptScope() { innermost_scope = outer_; }

void InterruptScope::poll() {
  InterruptScope* scope = innermost_scope;
  if (!scope || rough_now() < scope->due_) return;
  scope->check_();
  scope->due_ = rough_now() + kCheckInterval;
}

}  // namespace cnnscope
