#include <memory>

#include "cli/model_arguments.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cnnscope/figure.h"

namespace cnnscope::cli {

Command invert_command() {
  struct Arguments {
    ModelArguments model;
    std::string output;
    InvertOptions options;
  };
  const auto arguments = std::make_shared<Arguments>();
  InvertOptions& options = arguments->options;
  Command command{"invert", "Reconstruct the input from one layer's values",
                  "cnnscope invert model.keras cat.jpg --layer pool1,pool3 -o kept.png"};
  command.details =
      "The reconstruction shows how much of the picture the layer still holds. Where the path to "
      "the layer is linear, it is deconvolved. Otherwise an optimiser looks for a smooth picture "
      "that gives the same values.";
  Argument layers = arguments->model.for_layers();
  layers.names = "--layer,--layers";
  layers.help = "Reconstruct the input from each of these layers in turn";
  layers.required = true;
  command.add(arguments->model.for_loading());
  command.add(
      {arguments->model.for_inputs(),
       {"-o,--output", &arguments->output,
        "Write a .png or .svg figure, or the numbers as .npy. The default is a new file named "
        "MODEL-INPUT-invert.png",
        "FILE"},
       layers,
       {"--input", &options.input, "Reconstruct this input, if the model has several", "NAME"},
       {"--steps", &options.steps,
        "Take at most this many steps for each layer. The default is 300", "N"},
       {"--smoothness", &options.smoothness,
        "Multiply the weight of the smoothness prior by this. The default is 1", "X"}});
  command.add(arguments->model.for_running());
  command.run = [arguments] {
    std::string& output = arguments->output;
    const bool is_named = !output.empty();
    if (!is_named) output = unused_name(arguments->model.output_name("invert"), ".png");
    check_figure_path(output);
    const ThreadScope threads(arguments->model.run_options().threads);
    const Model model = arguments->model.load();
    arguments->model.protect_inputs(model, output);
    Progress bar("passes");
    InvertOptions asked = arguments->options;
    asked.layers = arguments->model.layer_patterns();
    asked.progress = std::bind_front(&Progress::show_if_long, &bar);
    const Inversion inversion = invert(arguments->model.prepare(model), asked);
    bar.hide();
    const Interruption interruption;
    save(inversion, output);
    for (const Reconstruction& layer : inversion.layers) print_line(layer.describe());
    if (!is_named) note("wrote " + output);
    return kDone;
  };
  return command;
}

}  // namespace cnnscope::cli
