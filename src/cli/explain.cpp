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

  void add_to(Command& command, const std::vector<Argument>& own) {
    command.add(model.for_loading());
    command.add({model.for_inputs(),
                 {"-o,--output", &output, "A .png picture, or the numbers as .npy", "FILE", true}});
    command.add(own);
    command.add(model.for_running());
  }

  /// Saves what work(job, progress) returns, and then hands it to report(model, job, result).
  template <class Work, class Report>
  int run(const Work& work, const Report& report) const {
    check_figure_path(output);
    const ThreadScope threads(model.run_options().threads);
    const Model loaded = model.load();
    model.protect_inputs(loaded, output);
    const Job job = model.prepare(loaded);
    Progress bar("passes");
    const auto result = work(job, [&](int64_t done, int64_t total) {
      if (total > 16) bar.show(done, total);
    });
    bar.hide();
    const Interruption interruption;
    save(result, output);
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
  };
  const auto arguments = std::make_shared<Arguments>();
  ExplainOptions& options = arguments->options;
  Command command{"explain", "Show which pixels made a class or a channel fire",
                  "cnnscope explain model.onnx cat.jpg --method gradcam -o why.png"};
  arguments->add_to(
      command,
      {{"--method", &options.method, "The method", "NAME", false, explain_methods()},
       {"--layer", &options.layer, "A CAM's layer; for other methods, where to start", "NAME"},
       {"--channel", &options.channels, "Of that layer. Default: its strongest", "N,..."},
       {"--count", &options.count, "How many of the strongest. Default: 16; maximize, 4", "N"},
       {"--at", &arguments->at, "A position. Default: the strongest", "Y,X"},
       {"--class", &arguments->chosen_class, "Default: the predicted class", "N|NAME"},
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
    return arguments->run(
        [&](const Job& job, const StepProgress& progress) {
          asked.progress = progress;
          return explain(job, asked);
        },
        [](const Model& model, const Job& job, const Explanation& explanation) -> int {
          report_notes(explanation.notes);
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
      command,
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
