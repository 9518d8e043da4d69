#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <functional>

#include "cnnscope/interrupt.h"

namespace cnnscope::python {

/// Surrounds every call that computes. Other Python threads run meanwhile, Ctrl-C ends the call,
/// and a fork waits for it.
class Unlocked {
 public:
  Unlocked();
  ~Unlocked();
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;

 private:
  InterruptScope interrupts_;
};

/// Unlocks for the whole of a bound function.
using Unlocks = nanobind::call_guard<Unlocked>;

/// To be called on the thread that holds an Unlocked. Lets Ctrl-C through at each step, and passes
/// the step on to `listener` unless that is None.
std::function<void(int64_t done, int64_t total)> progress_for(nanobind::handle listener);

/// Keeps a daemon thread that is in a call at the interpreter's exit from crashing the process.
/// Call it after every other exception translator is registered.
void guard_exit();

/// Makes os.fork wait until no other thread is inside a call. A child could otherwise inherit a
/// lock, or a half-made table, from a thread that it does not have.
void guard_forks();

}  // namespace cnnscope::python
