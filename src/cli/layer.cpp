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
  Command command{"layer", "Run a single layer on a picture or an array, without a model",
                  "cnnscope layer 'UpSampling2D(size=(3,2))' arange:1x3x3x1"};
  command.details =
      "Use it to see what a convolution, a pooling layer or an up-sampling layer does. A small "
      "result is printed as matrices.";
  command.add({
      {"SPEC", &options->spec,
       "The layer, written as in Keras. You can also use NearestUnpooling2D, "
       "BedOfNailsUnpooling2D, MaxUnpooling2D, "
       "PixelShuffle2D and PixelUnshuffle2D",
       "", true},
      {"INPUT", &options->inputs,
       "A picture, a .npy array, or the numbers 0, 1, 2... in a shape, as in arange:1x3x3x1", "",
       true},
      {"-o,--output", &options->output,
       "Write the result to this .png or .npy file instead of printing it", "FILE"},
      {"--kernel", &options->layer.kernels,
       "Use the kernel in this .npy file, or one of identity, ones, box, gaussian, sobel, sobel_y, "
       "laplacian and sharpen. "
       "Repeat the option for a layer with several kernels",
       "KERNEL"},
      {"--seed", &options->layer.seed,
       "Seed the random kernels, which are used where you give none", "N"},
      {"--threads", &options->layer.threads, kThreadsHelp, "N"},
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
    if (lines.empty())
      note("the result is too large to print. Write it with -o FILE.png or -o FILE.npy");
    return kDone;
  };
  return command;
}

}  // namespace cnnscope::cli
