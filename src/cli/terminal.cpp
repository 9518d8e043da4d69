#include "cli/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>

#include "cli/command.h"
#include "cnnscope/file_watch.h"
#include "cnnscope/text.h"

namespace cnnscope::cli {

void print_line(std::string_view line) {
  FileWatch::check();
  std::puts(printable(line).c_str());
}

void note(std::string_view line) {
  std::fflush(stdout);
  std::fputs((printable(line) + "\n").c_str(), stderr);
}

void report_error(std::string_view message) { note(fmt::format("cnnscope: {}", message)); }

int terminal_width() {
  winsize window{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 120;
}

int report_skipped(const Model& model, std::span<const Skipped> skipped) {
  constexpr int kMostNamed = 8;
  std::string blocked;
  int count = 0;
  for (const Skipped& layer : skipped) {
    if (layer.is_cause) {
      report_error(fmt::format("{}: {}", model.path().string(), layer.reason));
    } else if (++count <= kMostNamed) {
      blocked += fmt::format("{}'{}'", count == 1 ? "" : ", ", layer.name);
    }
  }
  if (count > kMostNamed) blocked += fmt::format(" and {} more", count - kMostNamed);
  if (count > 0) note(fmt::format("also left out, as they depend on that: {}", blocked));
  return skipped.empty() ? kDone : kDoneInPart;
}

}  // namespace cnnscope::cli
