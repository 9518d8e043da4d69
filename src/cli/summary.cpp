#include "cnnscope/summary.h"

#include <fmt/format.h>
#include <memory>
#include <sstream>

#include "cli/model_arguments.h"
#include "cli/terminal.h"
#include "cnnscope/error.h"

namespace cnnscope::cli {

Command summary_command() {
  struct Options {
    ModelArguments model;
    bool json = false;
    bool csv = false;
    bool profile = false;
  };
  const auto options = std::make_shared<Options>();
  Command command{"summary",
                  "List each layer's shape, parameters, multiply-adds and receptive field",
                  "cnnscope summary model.keras --layers 'block5_*'"};
  command.details = "It needs no picture, and runs the network only with --profile.";
  command.add(options->model.for_loading());
  command.add({{"--json", &options->json, "Print JSON instead of a table"},
               {"--csv", &options->csv, "Print comma-separated values instead of a table"},
               {"--profile", &options->profile, "Also run the network, and time each layer"},
               options->model.for_layers()});
  command.add(options->model.for_running());
  command.run = [options] {
    if (options->json && options->csv) throw UsageError("choose one of --json and --csv");
    const Model model = options->model.load();
    const Summary summary = model.summary(
        {options->model.run_options(), options->model.layer_patterns(), options->profile});
    std::istringstream lines(options->json  ? summary.json()
                             : options->csv ? summary.csv()
                                            : summary.text(terminal_width()));
    for (std::string line; std::getline(lines, line);) print_line(line);
    report_notes(summary.warnings);
    return report_skipped(model, summary.skipped);
  };
  return command;
}

}  // namespace cnnscope::cli
