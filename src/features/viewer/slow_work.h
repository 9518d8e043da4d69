#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "cnnscope/explain.h"
#include "cnnscope/interrupt.h"
#include "core/recent.h"
#include "features/viewer/packet.h"

namespace cnnscope {

/// Lets the page follow a slow question, and stop it, by a ticket of its own choosing.
class SlowWork {
 public:
  /// Returns work(progress). `interrupt` may throw to stop it too.
  template <class Work>
  std::string run(std::optional<int64_t> ticket, const std::function<void()>& interrupt,
                  const Work& work) {
    const auto own = ticket ? state_of(*ticket) : std::make_shared<State>();
    const auto check = [&] {
      if (interrupt) interrupt();
      if (own->is_stopped) fail("the page has moved on");
    };
    check();
    const InterruptScope stoppable(check);
    return work([&](int64_t done, int64_t total) { own->share = 1.0 * done / total; });
  }

  std::string progress(int64_t ticket) {
    return Packet().finish({{"share", state_of(ticket)->share.load()}});
  }

  /// It may arrive before the question does.
  std::string stop(int64_t ticket) {
    state_of(ticket)->is_stopped = true;
    return Packet().finish(nlohmann::json::object());
  }

 private:
  struct State {
    std::atomic<double> share = 0;
    std::atomic<bool> is_stopped = false;
  };

  std::shared_ptr<State> state_of(int64_t ticket) {
    const std::lock_guard lock(mutex_);
    return states_.get(ticket, [] { return std::make_shared<State>(); });
  }

  /// Two threads must not each make a ticket's state.
  std::mutex mutex_;
  Recent<int64_t, std::shared_ptr<State>> states_{256};
};

}  // namespace cnnscope
