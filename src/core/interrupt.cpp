#include "cnnscope/interrupt.h"

#include <utility>

namespace cnnscope {
namespace {

/// Feels immediate, and makes a check that has to wait for a lock cheap.
constexpr std::chrono::milliseconds kCheckInterval{50};

thread_local InterruptScope* innermost_scope = nullptr;

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)),
      due_(std::chrono::steady_clock::now() + kCheckInterval),
      outer_(std::exchange(innermost_scope, this)) {}

InterruptScope::~InterruptScope() { innermost_scope = outer_; }

void InterruptScope::poll() {
  InterruptScope* scope = innermost_scope;
  if (!scope || std::chrono::steady_clock::now() < scope->due_) return;
  scope->check_();
  scope->due_ = std::chrono::steady_clock::now() + kCheckInterval;
}

}  // namespace cnnscope
