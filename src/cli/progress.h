#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace cnnscope::cli {

/// A bar on standard error. Where that is not a terminal, a line for each tenth of the work.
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
  int64_t tenths_ = 0;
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
