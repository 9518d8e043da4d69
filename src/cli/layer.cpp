#include <fmt/format.h>

#include <memory>

#include "cli/model_arguments.h"
#include "cli/terminal.h"
#include "cnnscope/single_layer.h"

namespace cnnscope::cli {

Command layer_command() {
  struct Options {
    std::string spec;
    std::vector<std::string> inputs;
    std::string output;
    SingleLayerOptions layer;
  };
  const auto options = std::make_shared<Options>();
  Command command{"layer", "Run one layer alone",
                  "cnnscope layer 'UpSampling2D(size=(3,2))' arange:1x3x3x1"};
  command.add({
      {"SPEC", &options->spec,
       "A layer as Keras writes it, or NearestUnpooling2D, BedOfNailsUnpooling2D, MaxUnpooling2D, "
       "PixelShuffle2D or PixelUnshuffle2D",
       "", true},
      {"INPUT", &options->inputs, "A picture, a .npy file, or 0, 1, 2... as arange:1x3x3x1", "",
       true},
      {"-o,--output", &options->output, "Write a .png or .npy file", "FILE"},
      {"--kernel", &options->layer.kernels,
       "A .npy file, or identity, ones, box, gaussian, sobel, sobel_y, laplacian or sharpen. "
       "Repeat it for a layer with several kernels",
       "KERNEL"},
      {"--seed", &options->layer.seed, "For kernels that are not given", "N"},
      {"--threads", &options->layer.threads, "Default: the cores that the process may use", "N"},
  });
  command.run = [options] {
    for (const auto* paths : {&options->inputs, &options->layer.kernels}) {
      for (const std::string& path : *paths) protect_input(path, options->output);
    }
    const SingleLayerRun run = run_single_layer(options->spec, options->inputs, options->layer);
    report_notes(run.notes);
    const std::string scaling = options->output.empty() ? "" : run.save(options->output);
    if (!scaling.empty()) note(scaling);
    print_line(fmt::format("{}: {} -> {}, {} parameters, {} multiply-adds", run.output.type,
                           to_string(run.input_shape), to_string(run.output.shape()),
                           run.parameters, run.multiply_adds));
    if (!options->output.empty()) return kDone;
    const std::vector<std::string> lines = run.matrices();
    for (const std::string& line : lines) print_line(line);
    if (lines.empty()) note("that is too large to print. Write it with -o FILE.png or -o FILE.npy");
    return kDone;
  };
  return command;
}

}  // namespace cnnscope::cli
