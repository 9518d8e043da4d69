#include <fmt/format.h>
#include <memory>

#include "cli/model_arguments.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cnnscope/error.h"
#include "cnnscope/interrupt.h"

namespace cnnscope::cli {

Command dump_command() {
  struct Options {
    ModelArguments model;
    std::string output;
  };
  const auto options = std::make_shared<Options>();
  Command command{"dump", "Write the values of every layer",
                  "cnnscope dump model.keras cat.jpg -o layers.npz --layers 'block1_*'"};
  command.add(options->model.for_loading());
  command.add({options->model.for_inputs(),
               {"-o,--output", &options->output, "The file to write", "FILE.npz", true},
               options->model.for_layers()});
  command.add(options->model.for_running());
  command.run = [options] {
    if (!options->output.ends_with(".npz")) {
      throw UsageError(
          fmt::format("{}: dump writes a NumPy archive. End the name with .npz", options->output));
    }
    const Model model = options->model.load();
    options->model.protect_inputs(model, options->output);
    const Job job = options->model.prepare(model);
    const std::vector<std::string> patterns = options->model.layer_patterns();
    const Interruption interruption;
    const InterruptScope interrupts(Interruption::check);
    dump(job, patterns, options->output);
    return report_skipped(model, job.skipped(patterns));
  };
  return command;
}

}  // namespace cnnscope::cli
