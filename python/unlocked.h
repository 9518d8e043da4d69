#pragma once

#include <nanobind/nanobind.h>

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
  PyThreadState* thread_;
};

/// Unlocks for the whole of a bound function.
using Unlocks = nanobind::call_guard<Unlocked>;

/// Makes os.fork wait until no other thread is inside a call. A child could otherwise inherit a
/// lock, or a half-made table, from a thread that it does not have.
void guard_forks();

}  // namespace cnnscope::python
