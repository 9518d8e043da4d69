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
  Command command{"dump", "Save every layer's values in a NumPy archive",
                  "cnnscope dump model.keras cat.jpg -o layers.npz --layers 'block1_*'"};
  command.details =
      "The archive holds one array for each layer, under the layer's name and in the model's own "
      "axis order. Open it with numpy.load.";
  command.add(options->model.for_loading());
  command.add(
      {options->model.for_inputs(),
       {"-o,--output", &options->output,
        "Write to this file. The default is a new file named MODEL-INPUT-dump.npz", "FILE.npz"},
       options->model.for_layers()});
  command.add(options->model.for_running());
  command.run = [options] {
    std::string& output = options->output;
    const bool is_named = !output.empty();
    if (!is_named) output = unused_name(options->model.output_name("dump"), ".npz");
    if (!output.ends_with(".npz")) {
      throw UsageError(
          fmt::format("{}: dump writes a NumPy archive. End the name with .npz", output));
    }
    const Model model = options->model.load();
    options->model.protect_inputs(model, output);
    const Job job = options->model.prepare(model);
    const std::vector<std::string> patterns = options->model.layer_patterns();
    const Interruption interruption;
    const InterruptScope interrupts(Interruption::check);
    dump(job, patterns, output);
    if (!is_named) note("wrote " + output);
    return report_skipped(model, job.skipped(patterns));
  };
  return command;
}

}  // namespace cnnscope::cli
