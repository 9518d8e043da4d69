#include "cnnscope/diff.h"

#include <chrono>
#include <memory>
#include <sstream>

#include "cli/model_arguments.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cnnscope/error.h"
#include "cnnscope/interrupt.h"
#include "cnnscope/threads.h"

namespace cnnscope::cli {
namespace {

struct DiffArguments {
  ModelArguments a;
  ModelArguments b;
  DiffOptions diff;
  std::vector<std::string> pairs;
  std::string output;
  bool json = false;
};

/// The arguments that load a model, for one of the two.
std::vector<Argument> for_side(ModelArguments& side, const std::string& letter) {
  std::vector<Argument> arguments = side.for_loading();
  for (Argument& argument : arguments) {
    if (argument.required) {
      argument.names = letter;
      argument.help = letter == "A" ? "The reference model, or a .npz archive of its layers' values"
                                    : "The model to compare with it, or such an archive";
    } else if (letter == "B") {
      argument.help = "Do for B what " + argument.names + " does for A";
      argument.names += "-b";
    }
  }
  return arguments;
}

/// With a bar for each part of the work, once it has lasted a second.
Diff diff_with_progress(const DiffSubject& a, const DiffSubject& b, std::span<const Input> inputs,
                        DiffOptions options) {
  const Interruption interruption;
  const InterruptScope interrupts(Interruption::check);
  const auto due = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  std::optional<Progress> bar;
  options.progress = [&](std::string_view things, int64_t done, int64_t total) {
    if (!bar) bar.emplace(std::string(things));
    if (std::chrono::steady_clock::now() > due) bar->show(done, total);
    if (done == total) bar.reset();
  };
  return diff(a, b, inputs, options);
}

int run_diff(DiffArguments& given) {
  for (const std::string& pair : given.pairs) {
    const size_t equals = pair.find('=');
    if (equals == std::string::npos)
      throw UsageError("--pair takes a layer of each model, as in conv1=Conv_0, not '" + pair +
                       "'");
    if (!given.diff.pair.emplace(pair.substr(0, equals), pair.substr(equals + 1)).second)
      throw UsageError("--pair: A's layer '" + pair.substr(0, equals) +
                       "' can be matched with only one layer of B");
  }
  if (!given.output.empty()) check_figure_path(given.output);
  const DiffSubject a = load_diff_subject(given.a.path(), given.a.load_options());
  const DiffSubject b = load_diff_subject(given.b.path(), given.b.load_options());
  const Model* models[] = {std::get_if<Model>(&a), std::get_if<Model>(&b)};
  const Model* model = models[0] ? models[0] : models[1];
  const std::vector<Input> inputs =
      given.a.inputs(model ? model->inputs() : std::vector<LayerInfo>());
  if (model) given.a.protect_inputs(*model, given.output);
  if (models[1]) given.b.protect_inputs(*models[1], given.output);
  protect_input(given.a.path(), given.output);
  protect_input(given.b.path(), given.output);
  given.diff.run = given.a.run_options();

  const ThreadScope threads(given.diff.run.threads);
  const Diff result = diff_with_progress(a, b, inputs, given.diff);
  report_notes(result.notes);
  for (const std::string& failure : result.failures) report_error(failure);
  std::istringstream lines(given.json ? result.json() : result.text(terminal_width()));
  for (std::string line; std::getline(lines, line);) print_line(line);
  for (const std::filesystem::path& file : result.files) protect_input(file, given.output);
  if (!given.output.empty()) save(result, given.output);
  int status = result.failures.empty() ? kDone : kDoneInPart;
  if (models[0]) status = std::max(status, report_skipped(*models[0], result.a.skipped));
  if (models[1]) status = std::max(status, report_skipped(*models[1], result.b.skipped));
  return result.first_difference ? kDifferent : status;
}

}  // namespace

Command diff_command() {
  const auto given = std::make_shared<DiffArguments>();
  Command command{"diff", "Find where two models diverge, and which layer does the most harm",
                  "cnnscope diff float.onnx int8.onnx pictures/ -o diff.png"};
  command.details =
      "Use it when a converted or quantised model is worse than the original. Layers are matched "
      "by their weights and values, because exporters rename them. The exit status is 4 if the "
      "models differ.";
  command.add(for_side(given->a, "A"));
  command.add(for_side(given->b, "B"));
  Argument inputs = given->a.for_inputs(/*takes_folders=*/true);
  inputs.required = false;
  command.add(
      {inputs,
       {"--json", &given->json, "Print JSON instead of a table"},
       {"-o,--output", &given->output,
        "Also draw a .png or .svg figure, or write one layer's difference, B minus A, as .npy",
        "FILE"},
       {"--tolerance", &given->diff.tolerance,
        "Count two layers as equal up to this relative error. The default is 5e-5", "X"},
       {"--layer", &given->diff.layer,
        "Show this layer's difference in the output file. The default is the layer that does the "
        "most harm",
        "NAME"},
       {"--pair", &given->pairs,
        "Match this layer of A with this layer of B. You can repeat this option", "A=B"},
       {"--preprocess-b", &given->diff.preprocess_b,
        "Scale the pixels differently for B. It takes the same names as --preprocess", "NAME"}});
  command.add(given->a.for_running());
  command.run = [given] { return run_diff(*given); };
  return command;
}

}  // namespace cnnscope::cli
