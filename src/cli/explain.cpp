#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>
#include <set>

#include "cli/model_arguments.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cnnscope/figure.h"
#include "cnnscope/interrupt.h"

namespace cnnscope::cli {
namespace {

/// The most pictures that one sheet compares.
constexpr int64_t kMostCompared = 60;

struct ExplainArguments {
  ModelArguments model;
  ExplainOptions explain;
  std::vector<std::string> methods;
  std::vector<std::string> classes;
  Shape at;
  std::string labels;
  std::string like;
  std::string output;
  std::string heat;
  bool json = false;

  CompareOptions options() const {
    CompareOptions options{model.run_options(), explain, split_patterns(methods)};
    if (!at.empty()) options.explain.at = {at};
    if (!like.empty()) options.explain.like = Input{std::filesystem::path(like)};
    options.explain.labels = labels;
    // A name may have commas of its own, so only numbers are a list.
    for (const std::string& typed : classes) {
      const auto numbers = numbers_in<int64_t>(typed);
      if (numbers) options.classes.insert(options.classes.end(), numbers->begin(), numbers->end());
      if (!numbers) options.classes.emplace_back(typed);
    }
    return options;
  }
};

/// Says each note once, and keeps the exit status.
class ExplainReport {
 public:
  ExplainReport(const Model& model, bool json) : model_(model), json_(json) {}

  void add(const Comparison& result, bool is_one_of_many) {
    for (const Note& each : result.notes) say(each.text);
    for (const Explanation& explanation : result.explanations) {
      for (const Note& each : explanation.notes) {
        const bool is_own =
            is_one_of_many && (&each == explanation.notes.data() || explanation.score);
        say(is_own ? fmt::format("{}: {}", result.input.string(), each.text) : each.text);
      }
      if (json_) print_line(explanation.json(result.input));
    }
    if (!result.failure.empty()) report_error(result.failure);
    if (!result.skipped.empty() && status == kDone) report_skipped(model_, result.skipped);
    if (!result.failure.empty() || !result.skipped.empty()) status = kDoneInPart;
    has_any |= result.failure.empty();
  }

  int status = kDone;
  bool has_any = false;

 private:
  void say(const std::string& text) {
    if (said_.insert(text).second) note(text);
  }

  const Model& model_;
  bool json_;
  std::set<std::string> said_;
};

int run_explain(const ExplainArguments& arguments) {
  const std::filesystem::path output = arguments.output;
  const std::string& heat = arguments.heat;
  if (output.empty() && heat.empty() && !arguments.json)
    throw UsageError(
        "--output is required, unless --heat or --json is given. See 'cnnscope explain --help'");
  if (!heat.empty() && (!heat.ends_with(".npy") || heat == arguments.output))
    throw UsageError(heat +
                     ": --heat writes an array of its own. Give it a new name that ends in .npy");
  CompareOptions options = arguments.options();
  const ThreadScope threads(options.run.threads);
  const Model model = arguments.model.load();
  const std::vector<Input> inputs = arguments.model.inputs(model);
  for (const std::filesystem::path& written : {output, std::filesystem::path(heat)}) {
    arguments.model.protect_inputs(model, written);
    protect_input(arguments.like, written);
  }

  const bool has_folder = std::ranges::any_of(inputs, [](const Input& input) {
    std::error_code ignored;
    const auto* path = std::get_if<std::filesystem::path>(&input.source);
    return path && is_directory(*path, ignored);
  });
  const bool is_sheet = output.extension() == ".png";
  const bool has_numbers = output.extension() == ".npy" || !heat.empty();
  if (has_numbers && (has_folder || options.methods.size() > 1 || options.classes.size() > 1))
    throw UsageError("a .npy file holds one explanation. Give one method, one class and no folder");
  if (!is_sheet && !has_numbers && !output.empty() && (has_folder || !output.has_extension()))
    options.folder = output;
  if (options.folder.empty() && !output.empty()) check_figure_path(output);

  const Interruption interruption;
  const InterruptScope interrupts(Interruption::check);
  Progress bar("passes");
  options.explain.progress = std::bind_front(&Progress::show_if_long, &bar);
  ExplainReport report(model, arguments.json);
  std::vector<Comparison> drawn;
  const auto take = [&](const Comparison& result, int64_t total) {
    bar.hide();
    if (is_sheet && total > kMostCompared)
      throw UsageError(fmt::format(
          "{} pictures are too many for one sheet. Give -o a folder's name, for a figure each",
          total));
    protect_input(result.input, output);
    report.add(result, total > 1);
    if (is_sheet || has_numbers) drawn.push_back(result);
  };
  // Numbers are of one run, in which several pictures are a batch.
  options.as_batch = has_numbers;
  compare(model, inputs, options, take);
  if (!report.has_any) throw Error("none of the pictures could be used");

  const Tensor over_picture = heat.empty() ? Tensor() : heat_map(drawn[0].explanations[0]);
  if (is_sheet) draw(drawn).save(output);
  if (output.extension() == ".npy") save(drawn[0].explanations[0], output);
  if (over_picture) write_npy(heat, over_picture);
  return report.status;
}

}  // namespace

Command explain_command() {
  const auto arguments = std::make_shared<ExplainArguments>();
  ExplainOptions& options = arguments->explain;
  Command command{"explain", "Show which pixels made a class, a box or a channel fire",
                  "cnnscope explain model.onnx cat.jpg -o why.png"};
  Argument inputs = arguments->model.for_inputs();
  inputs.help = "Pictures, .npy arrays or a folder; NAME=FILE for one of several inputs";
  command.add(arguments->model.for_loading());
  command.add(
      {inputs,
       {"-o,--output", &arguments->output,
        "A .png figure, the numbers as .npy, or a folder for a figure each", "FILE"},
       {"--method", &arguments->methods,
        fmt::format("One or more of {}. Default: auto", fmt::join(explain_methods(), ", ")),
        "NAME,..."},
       {"--layer", &options.layer, "A CAM's layer; for gradients, where to start", "NAME"},
       {"--channel", &options.channels, "Of that layer. Default: its strongest", "N,..."},
       {"--count", &options.count, "How many channels. Default: 16; channels, 11; maximize, 4",
        "N"},
       {"--at", &arguments->at, "A position in the layer. Default: the strongest", "Y,X"},
       {"--class", &arguments->classes, "May be repeated. Default: the predicted class", "N|NAME"},
       {"--box", &options.box, "A detection, as predict numbers them. Default: the best", "N"},
       {"--threshold", &options.threshold, "The least score of a box in that list", "X"},
       {"--region", &options.region, "A part of a mask, in the picture's pixels", "X0,Y0,X1,Y1"},
       {"--like", &arguments->like, "Explain an embedding's likeness to this picture's", "PICTURE"},
       {"--heat", &arguments->heat, "Also write the map at the picture's size", "FILE.npy"},
       {"--score", &options.score, "Also measure the deletion and insertion areas"},
       {"--json", &arguments->json, "Print what was explained, as JSON"},
       {"--labels", &arguments->labels, "Class names, as text, JSON or YAML", "FILE"},
       {"--scores", &options.scores, "The output to explain, where there are several", "NAME"},
       {"--input", &options.input, "The input to go back to, where there are several", "NAME"},
       {"--smooth", &options.smooth, "SmoothGrad: average over this many noisy copies", "N"},
       {"--noise", &options.noise, "Their noise, as a share of the range. Default: 0.15", "X"},
       {"--patch", &options.patch, "For occlusion. Default: a seventh of the input", "N"},
       {"--step", &options.step, "How far the patch moves. Default: half of it", "N"},
       {"--steps", &options.steps, "Default: integrated, 50; rise, 2000 masks; maximize, 160", "N"},
       {"--seed", &options.seed, "For whatever is random. Default: 0", "S"}});
  command.add(arguments->model.for_running());
  command.run = [arguments] { return run_explain(*arguments); };
  return command;
}

}  // namespace cnnscope::cli
