#include "cli/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "cli/command.h"
#include "cnnscope/file_watch.h"
#include "cnnscope/text.h"

namespace cnnscope::cli {

void print_line(std::string_view line) {
  FileWatch::check();
  std::puts(printable(line).c_str());
}

void finish_output() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return;
  throw Error(
      "standard output could not be written, so the result is incomplete. Check that its disk has "
      "room");
}

void note(std::string_view line) {
  std::fflush(stdout);
  std::fputs((printable(line) + "\n").c_str(), stderr);
}

int report_notes(std::span<const Note> notes) {
  for (const Note& each : notes) note(each.text);
  return std::ranges::count(notes, Note::Kind::left_out, &Note::kind) > 0 ? kDoneInPart : kDone;
}

void report_error(std::string_view message) { note(fmt::format("cnnscope: {}", message)); }

int terminal_width() {
  winsize window{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : 120;
}

int report_skipped(const Model& model, std::span<const Skipped> skipped) {
  std::vector<std::string> blocked;
  for (const Skipped& layer : skipped) {
    if (layer.is_cause) report_error(fmt::format("{}: {}", model.path().string(), layer.reason));
    if (!layer.is_cause) blocked.push_back("'" + layer.name + "'");
  }
  if (!blocked.empty())
    note("these layers depend on that one, and are also left out: " + first_few(blocked, 8));
  return skipped.empty() ? kDone : kDoneInPart;
}

}  // namespace cnnscope::cli
