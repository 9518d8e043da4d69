#include "cli/progress.h"

#include <unistd.h>

#include <fmt/format.h>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <utility>

#include "cli/terminal.h"
#include "cnnscope/error.h"

namespace cnnscope::cli {
namespace {

std::atomic<int> caught_signal = 0;

void remember_signal(int number) {
  caught_signal = number;
  std::signal(number, SIG_DFL);
}

std::string duration_in_words(double seconds) {
  if (seconds < 100) return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 1 : 0);
  return fmt::format("{:.0f} min", seconds / 60);
}

}  // namespace

Progress::Progress(std::string things) : things_(std::move(things)) {}

void Progress::show(int64_t done, int64_t total) {
  constexpr int64_t kCells = 24;
  constexpr double kLongSeconds = 10;
  const double spent =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const bool can_estimate = done > 0 && done < total && spent > 1;
  const double left = can_estimate ? spent * (total - done) / done : 0;
  std::string line = fmt::format("{}/{} {}", done, total, things_);
  if (can_estimate) line += fmt::format(", about {} left", duration_in_words(left + 1));
  if (isatty(STDERR_FILENO) != 0) {
    const int64_t full = kCells * done / total;
    std::fflush(stdout);
    std::fputs(fmt::format("\r[{:#<{}}{:<{}}] {}\x1b[K", "", full, "", kCells - full, line).c_str(),
               stderr);
    visible_ = true;
  } else if (done == total && !std::exchange(logged_end_, true)) {
    note(fmt::format("{} done in {}", line, duration_in_words(spent)));
  } else if (left > kLongSeconds && !logged_end_ && !std::exchange(logged_start_, true)) {
    note(line);
  }
}

void Progress::hide() {
  if (std::exchange(visible_, false)) std::fputs("\r\x1b[K", stderr);
}

Interruption::Interruption() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // What the caller ignores, as nohup does, stays ignored.
    if (std::signal(number, remember_signal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

Interruption::~Interruption() {
  if (caught_signal == 0) return;
  std::fflush(stdout);
  std::raise(caught_signal);
}

void Interruption::check() {
  if (caught_signal != 0) throw Error("interrupted");
}

}  // namespace cnnscope::cli
