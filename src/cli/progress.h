#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace cnnscope::cli {

/// A bar on standard error. Where that is not a terminal, there is one line when the work ends,
/// and for long work one near its start, which says how long it will take.
class Progress {
 public:
  /// `things` is what is counted, such as "pictures".
  explicit Progress(std::string things);
  ~Progress() { hide(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void show(int64_t done, int64_t total);
  void show_if_long(int64_t done, int64_t total) {
    if (total > 16) show(done, total);
  }
  /// Clears the bar's line, so that something else can be printed.
  void hide();

 private:
  std::string things_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool visible_ = false;
  bool logged_start_ = false;
  bool logged_end_ = false;
};

/// Lets long work clean up on Ctrl-C or a request to terminate: check() then throws, and the
/// destructor ends the process by the same signal. A second signal ends it at once.
class Interruption {
 public:
  Interruption();
  ~Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;

  static void check();
};

}  // namespace cnnscope::cli
