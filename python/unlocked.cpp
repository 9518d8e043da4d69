#include "unlocked.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <exception>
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

/// Python's record of this thread, kept when the thread lets go of the lock.
thread_local PyThreadState* python_thread = nullptr;
std::terminate_handler next_terminate_handler = nullptr;

/// How long the process's exit waits for calls that cannot be stopped, such as a read from a pipe.
constexpr std::chrono::seconds kLongestExitWait{2};

/// glibc has had gettid only since 2.30.
bool is_main_thread() { return syscall(SYS_gettid) == getpid(); }

/// An interpreter that is exiting ends a daemon thread that asks for its lock by unwinding it. That
/// is no C++ exception, and neither noexcept functions nor nanobind's handlers survive it. Such a
/// thread waits here for the process to end.
[[noreturn]] void outlast_interpreter() {
  if (call_depth > 0) --threads_in_calls;
  for (;;) pause();
}

void release_lock() { python_thread = PyEval_SaveThread(); }

/// Unlike PyGILState_Ensure, this is safe even when the interpreter is gone.
void take_lock() {
  try {
    PyEval_RestoreThread(python_thread);
  } catch (...) {
    outlast_interpreter();
  }
}

/// Takes the lock back for a while, on a thread that holds an Unlocked.
struct Locked {
  Locked() { take_lock(); }
  ~Locked() { release_lock(); }
};

void check_for_interruption() {
  // Python handles signals on the main thread alone, so the others need not wait for its lock.
  if (!is_main_thread()) {
    if (!Py_IsInitialized()) throw Error("the interpreter is exiting");
    return;
  }
  const Locked locked;
  in_signal_handler = true;
  const bool raised = PyErr_CheckSignals() != 0;
  in_signal_handler = false;
  if (raised) throw nanobind::python_error();
}

void wait_for_other_calls(std::chrono::steady_clock::time_point deadline) {
  const int own = call_depth > 0 ? 1 : 0;
  while (threads_in_calls > own && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void prepare_fork() {
  release_lock();
  fork_turnstile.lock();
  wait_for_other_calls(std::chrono::steady_clock::time_point::max());
  take_lock();
}

}  // namespace

Unlocked::Unlocked() : interrupts_(check_for_interruption) {
  if (in_signal_handler) {
    throw UsageError("a signal handler cannot use cnnscope while it interrupts another call");
  }
  release_lock();
  if (call_depth++ > 0) return;
  const std::lock_guard passing(fork_turnstile);
  ++threads_in_calls;
}

Unlocked::~Unlocked() {
  if (--call_depth == 0) --threads_in_calls;
  take_lock();
}

std::function<void(int64_t, int64_t)> progress_for(nanobind::handle listener) {
  return [listener](int64_t done, int64_t total) {
    const Locked locked;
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
  // The unwinding also starts wherever NumPy or a user's method lets go of the lock. It then ends
  // in nanobind's handler, or in one of its noexcept conversions.
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    if (!thrown) outlast_interpreter();
    std::rethrow_exception(thrown);
  });
  next_terminate_handler = std::set_terminate([] {
    if (!Py_IsInitialized() && !std::current_exception() && !is_main_thread()) {
      outlast_interpreter();
    }
    next_terminate_handler();
  });
  // Static objects, and HDF5's state, are destroyed next. No call may still be using them.
  Py_AtExit([] { wait_for_other_calls(std::chrono::steady_clock::now() + kLongestExitWait); });
}

void guard_forks() {
  using namespace nanobind::literals;
  const nanobind::object reopen = nanobind::cpp_function([] { fork_turnstile.unlock(); });
  nanobind::module_::import_("os").attr("register_at_fork")(
      "before"_a = nanobind::cpp_function(prepare_fork), "after_in_parent"_a = reopen,
      "after_in_child"_a = reopen);
}

}  // namespace cnnscope::python
