#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fmt/format.h>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>

#include "cli/model_arguments.h"
#include "cli/terminal.h"
#include "cnnscope/error.h"
#include "cnnscope/serve.h"
#include "cnnscope/viewer.h"

namespace cnnscope::cli {
namespace {

struct ViewArguments {
  ModelArguments model;
  std::string output;
  std::string labels;
  std::string scan;
  double megabytes = 8;
  int port = 0;
  bool no_browser = false;
};

/// In a session of its own, so that Ctrl-C here does not close it.
void open_browser(std::string address) {
  const char* chosen = std::getenv("BROWSER");  // NOLINT(concurrency-mt-unsafe)
  std::string program = chosen && *chosen ? chosen : "xdg-open";
  const std::array<char*, 3> words = {program.data(), address.data(), nullptr};
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&files, stream, "/dev/null", O_RDWR, 0);
  }
#if __GLIBC_PREREQ(2, 34)
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
#endif
  pid_t child = 0;
  const bool started =
      posix_spawnp(&child, words[0], &files, &attributes, words.data(), environ) == 0;
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  std::thread([started, child] {
    int status = 0;
    if (!started || waitpid(child, &status, 0) < 0 || status != 0)
      note("no browser could be started. Open that address in one");
  }).detach();
}

int run_view(const ViewArguments& arguments) {
  const bool live = arguments.output.empty();
  if (!live && !arguments.output.ends_with(".html")) {
    throw UsageError(
        fmt::format("{}: a report is a web page. End the name with .html", arguments.output));
  }
  const Model model = arguments.model.load();
  const std::vector<Input> inputs = arguments.model.inputs(model);
  if (!live && inputs.empty())
    throw UsageError("a report needs an input. Name a picture after the model");
  if (!live) arguments.model.protect_inputs(model, arguments.output);
  protect_input(arguments.labels, arguments.output);
  ViewerOptions options{arguments.model.run_options(), arguments.labels, arguments.scan};
  options.run.once = !live;
  Viewer viewer(model, inputs, options);
  report_notes(viewer.job().notes());
  const int status = report_skipped(model, viewer.job().skipped());
  if (live) {
    const Server server(viewer, {arguments.port});
    print_line(server.address());
    std::fflush(stdout);
    note("the viewer is at that address until Ctrl-C");
    if (!arguments.no_browser) open_browser(server.launch_address());
    // The first answer is computed while the browser starts.
    viewer.answer("run", {{"run", "0"}});
    for (;;) pause();
  } else {
    const Report report = viewer.report(arguments.megabytes);
    report.save(arguments.output);
    if (!report.thinned.empty())
      note("thinned out: " + report.thinned + ". --megabytes allows more");
    note(fmt::format("wrote {}, {:.1f} MB", arguments.output,
                     static_cast<double>(report.html.size()) / 1e6));
  }
  return status;
}

}  // namespace

Command view_command() {
  const auto arguments = std::make_shared<ViewArguments>();
  Command command{"view", "Explore every layer in the browser",
                  "cnnscope view model.keras cat.jpg"};
  Argument inputs = arguments->model.for_inputs();
  inputs.required = false;
  command.add(arguments->model.for_loading());
  command.add({inputs,
               {"-o,--output", &arguments->output,
                "Write one page that works offline, and start no server", "FILE.html"},
               {"--megabytes", &arguments->megabytes,
                "Roughly what that page's maps may take. Default: 8", "N"},
               {"--labels", &arguments->labels, "Class names, as text, JSON or YAML", "FILE"},
               {"--scan", &arguments->scan,
                "A folder that `cnnscope scan` wrote for this model. Each channel then shows its "
                "best patches",
                "DIR"},
               {"--port", &arguments->port, "Default: any free one", "N"},
               {"--no-browser", &arguments->no_browser, "Only print the address"}});
  command.add(arguments->model.for_running());
  command.run = [arguments] { return run_view(*arguments); };
  return command;
}

}  // namespace cnnscope::cli
