#include <charconv>
#include <memory>

#include "cli/model_arguments.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cnnscope/figure.h"
#include "cnnscope/threads.h"

namespace cnnscope::cli {
namespace {

/// What `explain` and `invert` share: a model, its inputs and one file to write.
struct ResultArguments {
  ModelArguments model;
  std::string output;
  /// Further files that it reads, and that it writes.
  std::vector<std::string> also_read;
  std::vector<std::string> also_written;

  void add_to(Command& command, bool needs_output, const std::vector<Argument>& own) {
    command.add(model.for_loading());
    command.add(
        {model.for_inputs(),
         {"-o,--output", &output, "A .png picture, or the numbers as .npy", "FILE", needs_output}});
    command.add(own);
    command.add(model.for_running());
  }

  /// Saves what work(job, progress) returns, and then hands it to report(model, job, result).
  template <class Work, class Report>
  int run(const Work& work, const Report& report) const {
    if (!output.empty()) check_figure_path(output);
    const ThreadScope threads(model.run_options().threads);
    const Model loaded = model.load();
    model.protect_inputs(loaded, output);
    for (const std::string& path : also_written) model.protect_inputs(loaded, path);
    for (const std::string& path : also_read) {
      protect_input(path, output);
      for (const std::string& written : also_written) protect_input(path, written);
    }
    const Job job = model.prepare(loaded);
    Progress bar("passes");
    const auto result = work(job, [&](int64_t done, int64_t total) {
      if (total > 16) bar.show(done, total);
    });
    bar.hide();
    const Interruption interruption;
    if (!output.empty()) save(result, output);
    return report(loaded, job, result);
  }
};

/// A whole number is a class's number, and other text is its name.
void choose_class(const std::string& text, ExplainOptions& options) {
  if (text.empty()) return;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size()) {
    options.class_index = number;
  } else {
    options.class_name = text;
  }
}

}  // namespace

Command explain_command() {
  struct Arguments : ResultArguments {
    ExplainOptions options;
    Shape at;
    std::string labels;
    std::string chosen_class;
    std::string like;
    std::string heat;
    bool json = false;
  };
  const auto arguments = std::make_shared<Arguments>();
  ExplainOptions& options = arguments->options;
  Command command{"explain", "Show which pixels made a class, a box or a channel fire",
                  "cnnscope explain model.onnx cat.jpg -o why.png"};
  arguments->add_to(
      command, false,
      {{"--method", &options.method, "The method", "NAME", false, explain_methods()},
       {"--layer", &options.layer, "A CAM's layer; for other methods, where to start", "NAME"},
       {"--channel", &options.channels, "Of that layer. Default: its strongest", "N,..."},
       {"--count", &options.count, "How many of the strongest. Default: 16; maximize, 4", "N"},
       {"--at", &arguments->at, "A position. Default: the strongest", "Y,X"},
       {"--class", &arguments->chosen_class, "Default: the predicted class", "N|NAME"},
       {"--box", &options.box, "A detection, as predict numbers them. Default: the best", "N"},
       {"--threshold", &options.threshold, "The least score of a box in that list", "X"},
       {"--region", &options.region, "A part of a mask, in the picture's pixels", "X0,Y0,X1,Y1"},
       {"--like", &arguments->like, "Explain an embedding's likeness to this picture's", "PICTURE"},
       {"--heat", &arguments->heat, "Also write the map at the picture's size", "FILE.npy"},
       {"--json", &arguments->json, "Print what was explained, as JSON"},
       {"--labels", &arguments->labels, "Class names, as text, JSON or YAML", "FILE"},
       {"--scores", &options.scores, "The output to explain, where there are several", "NAME"},
       {"--input", &options.input, "The input to go back to, where there are several", "NAME"},
       {"--smooth", &options.smooth, "SmoothGrad: average over this many noisy copies", "N"},
       {"--noise", &options.noise, "Their noise, as a share of the range. Default: 0.15", "X"},
       {"--steps", &options.steps, "For maximize. Default: 160", "N"},
       {"--seed", &options.seed, "For whatever is random. Default: 0", "S"}});
  command.run = [arguments] {
    ExplainOptions asked = arguments->options;
    if (!arguments->at.empty()) asked.at = {arguments->at};
    asked.labels = arguments->labels;
    choose_class(arguments->chosen_class, asked);
    const std::string& heat = arguments->heat;
    if (arguments->output.empty() && heat.empty() && !arguments->json)
      throw UsageError(
          "--output is required, unless --heat or --json is given. See 'cnnscope explain --help'");
    if (!heat.empty() && (!heat.ends_with(".npy") || heat == arguments->output))
      throw UsageError(heat +
                       ": --heat writes an array of its own. Give it a new name that ends in .npy");
    if (!arguments->like.empty()) asked.like = Input{std::filesystem::path(arguments->like)};
    arguments->also_read = {arguments->like};
    arguments->also_written = {heat};
    return arguments->run(
        [&](const Job& job, const StepProgress& progress) {
          asked.progress = progress;
          return explain(job, asked);
        },
        [&](const Model& model, const Job& job, const Explanation& explanation) -> int {
          report_notes(explanation.notes);
          if (!heat.empty()) write_npy(heat, heat_map(explanation));
          if (arguments->json) print_line(explanation.json());
          return explanation.stands_in ? report_skipped(model, job.skipped()) : kDone;
        });
  };
  return command;
}

Command invert_command() {
  struct Arguments : ResultArguments {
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
  arguments->add_to(
      command, true,
      {layers,
       {"--input", &options.input, "The input to rebuild, where there are several", "NAME"},
       {"--steps", &options.steps, "The most passes for each layer. Default: 300", "N"},
       {"--smoothness", &options.smoothness, "Scales the smoothness prior. Default: 1", "X"}});
  command.run = [arguments] {
    InvertOptions asked = arguments->options;
    asked.layers = arguments->model.layer_patterns();
    return arguments->run(
        [&](const Job& job, const StepProgress& progress) {
          asked.progress = progress;
          return invert(job, asked);
        },
        [](const Model&, const Job&, const Inversion& inversion) {
          for (const Reconstruction& layer : inversion.layers) print_line(layer.describe());
          return kDone;
        });
  };
  return command;
}

}  // namespace cnnscope::cli
