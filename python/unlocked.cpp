#include "unlocked.h"

#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "cnnscope/error.h"

namespace cnnscope::python {
namespace {

/// Held across a fork, which keeps new calls out. Only taken without the interpreter's lock.
std::mutex fork_turnstile;
std::atomic<int> threads_in_calls = 0;
/// A progress listener may make a call inside another.
thread_local int call_depth = 0;
thread_local bool in_signal_handler = false;

/// An interpreter that is exiting ends a daemon thread by unwinding it, which neither destructors
/// nor nanobind's handlers survive. Such a thread waits here for the process to end.
[[noreturn]] void outlast_interpreter() {
  for (;;) pause();
}

void run_signal_handlers() {
  // Python handles signals on the main thread alone, so the others need not wait for its lock.
  if (gettid() != getpid()) return;
  const nanobind::gil_scoped_acquire locked;
  in_signal_handler = true;
  const bool raised = PyErr_CheckSignals() != 0;
  in_signal_handler = false;
  if (raised) throw nanobind::python_error();
}

void wait_for_other_calls() {
  const nanobind::gil_scoped_release released;
  fork_turnstile.lock();
  const int own = call_depth > 0 ? 1 : 0;
  while (threads_in_calls > own) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

Unlocked::Unlocked() : interrupts_(run_signal_handlers) {
  if (in_signal_handler) {
    throw UsageError("a signal handler cannot use cnnscope while it interrupts another call");
  }
  thread_ = PyEval_SaveThread();
  if (call_depth++ > 0) return;
  const std::lock_guard passing(fork_turnstile);
  ++threads_in_calls;
}

Unlocked::~Unlocked() {
  if (--call_depth == 0) --threads_in_calls;
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    outlast_interpreter();
  }
}

std::function<void(int64_t, int64_t)> progress_for(nanobind::handle listener) {
  return [listener](int64_t done, int64_t total) {
    const nanobind::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
    try {
      if (!listener.is_none()) listener(done, total);
    } catch (...) {
      if (!std::current_exception()) outlast_interpreter();
      throw;
    }
  };
}

void guard_exit() {
  // That unwinding is no C++ exception. It starts wherever NumPy or a listener lets go of the lock.
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    if (!thrown) outlast_interpreter();
    std::rethrow_exception(thrown);
  });
}

void guard_forks() {
  using namespace nanobind::literals;
  const nanobind::object reopen = nanobind::cpp_function([] { fork_turnstile.unlock(); });
  nanobind::module_::import_("os").attr("register_at_fork")(
      "before"_a = nanobind::cpp_function(wait_for_other_calls), "after_in_parent"_a = reopen,
      "after_in_child"_a = reopen);
}

}  // namespace cnnscope::python
