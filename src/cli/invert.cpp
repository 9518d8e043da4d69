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
  Command command{"invert", "Rebuild the input from a layer's values alone",
                  "cnnscope invert model.keras cat.jpg --layer pool1,pool3 -o kept.png"};
  Argument layers = arguments->model.for_layers();
  layers.names = "--layer,--layers";
  layers.help = "The layers to rebuild it from, each alone";
  layers.required = true;
  command.add(arguments->model.for_loading());
  command.add(
      {arguments->model.for_inputs(),
       {"-o,--output", &arguments->output, "A .png picture, or the numbers as .npy", "FILE", true},
       layers,
       {"--input", &options.input, "The input to rebuild, where there are several", "NAME"},
       {"--steps", &options.steps, "The most passes for each layer. Default: 300", "N"},
       {"--smoothness", &options.smoothness, "Scales the smoothness prior. Default: 1", "X"}});
  command.add(arguments->model.for_running());
  command.run = [arguments] {
    check_figure_path(arguments->output);
    const ThreadScope threads(arguments->model.run_options().threads);
    const Model model = arguments->model.load();
    arguments->model.protect_inputs(model, arguments->output);
    Progress bar("passes");
    InvertOptions asked = arguments->options;
    asked.layers = arguments->model.layer_patterns();
    asked.progress = std::bind_front(&Progress::show_if_long, &bar);
    const Inversion inversion = invert(arguments->model.prepare(model), asked);
    bar.hide();
    const Interruption interruption;
    save(inversion, arguments->output);
    for (const Reconstruction& layer : inversion.layers) print_line(layer.describe());
    return kDone;
  };
  return command;
}

}  // namespace cnnscope::cli
