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

}  // namespace

Progress::Progress(std::string things) : things_(std::move(things)) {}

void Progress::show(int64_t done, int64_t total) {
  constexpr int64_t kCells = 24;
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  const int64_t full = kCells * done / total;
  std::string line =
      fmt::format("[{:#<{}}{:<{}}] {}/{} {}", "", full, "", kCells - full, done, total, things_);
  if (done > 0 && done < total && spent.count() > 1) {
    const auto left = static_cast<int64_t>(spent.count() * (total - done) / done) + 1;
    line += fmt::format(", {}:{:02} left", left / 60, left % 60);
  }
  if (isatty(STDERR_FILENO) != 0) {
    std::fflush(stdout);
    std::fputs(("\r" + line + "\x1b[K").c_str(), stderr);
    visible_ = true;
  } else if (10 * done / total > std::exchange(tenths_, 10 * done / total)) {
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
