#include "cnnscope/predict.h"

#include <fmt/format.h>

#include <set>
#include <utility>

#include "cli/model_arguments.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cnnscope/interrupt.h"

namespace cnnscope::cli {
namespace {

struct PredictArguments {
  ModelArguments model;
  std::string output;
  std::string labels;
  std::optional<double> threshold;
  bool json = false;
};

int run_predict(const PredictArguments& arguments) {
  const std::filesystem::path output = arguments.output;
  if (!output.empty()) check_figure_path(output, /*has_numbers=*/false);
  const Model model = arguments.model.load();
  arguments.model.protect_inputs(model, output);
  PredictOptions options{arguments.model.run_options(), arguments.labels, arguments.threshold};
  if (output.empty()) options.kept_side = 0;

  const Interruption interruption;
  const InterruptScope interrupts(Interruption::check);
  std::vector<Predicted> drawn;
  std::set<std::string> said;
  int status = kDone;
  bool has_answer = false;
  predict(model, arguments.model.inputs(model), options,
          [&](const Predicted& result, int64_t total) {
            protect_input(result.input, output);
            for (const Note& each : result.answer.notes) {
              if (said.insert(each.text).second) note(each.text);
            }
            if (!result.failure.empty()) {
              report_error(result.failure);
              status = kDoneInPart;
            } else if (!std::exchange(has_answer, true) && !result.skipped.empty()) {
              status = report_skipped(model, result.skipped);
            }
            if (arguments.json) {
              print_line(result.json());
            } else if (total == 1 && result.failure.empty() && !result.item) {
              for (const std::string& line : result.lines()) print_line(line);
            } else if (result.failure.empty()) {
              const std::string item = result.item ? fmt::format(", item {}", *result.item) : "";
              print_line(fmt::format("{}{}: {}", result.input.string(), item, result.brief()));
            }
            if (!output.empty())
              drawn.push_back(drawn.size() < kMostOnSheet ? result : Predicted());
          });
  if (!has_answer) throw Error("none of the pictures could be used");
  const ThreadScope threads(options.run.threads);
  if (!output.empty()) draw(drawn).save(output);
  return status;
}

}  // namespace

Command predict_command() {
  const auto arguments = std::make_shared<PredictArguments>();
  Command command{"predict", "Print the model's prediction: classes, boxes, a mask or plain values",
                  "cnnscope predict model.onnx street.jpg -o found.png"};
  command.details =
      "cnnscope works out from the model what its outputs mean and how to preprocess the picture, "
      "and prints what it chose.";
  command.add({
      {"-o,--output", &arguments->output, "Also draw the prediction into this .png or .svg file",
       "FILE"},
      {"--json", &arguments->json, "Print one line of JSON for each input"},
      {"--threshold", &arguments->threshold,
       "Keep only the boxes with at least this score. The default is the usual threshold for that "
       "kind of detector",
       "X"},
      for_labels(arguments->labels),
  });
  command.add(arguments->model.for_loading());
  command.add({arguments->model.for_inputs(/*takes_folders=*/true)});
  command.add(arguments->model.for_running());
  command.run = [arguments] { return run_predict(*arguments); };
  return command;
}

}  // namespace cnnscope::cli
