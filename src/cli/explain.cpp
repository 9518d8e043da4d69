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
  HeatStyle style;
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
    options.style = style;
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
  const std::string& heat = arguments.heat;
  if (!heat.empty() && (!heat.ends_with(".npy") || heat == arguments.output))
    throw UsageError(heat +
                     ": --heat writes an array of its own. Give it a new name that ends in .npy");
  CompareOptions options = arguments.options();
  const ThreadScope threads(options.run.threads);
  const Model model = arguments.model.load();
  const std::vector<Input> inputs = arguments.model.inputs(model);
  const bool has_folder = std::ranges::any_of(inputs, is_folder);
  std::filesystem::path output = arguments.output;
  if (output.empty() && heat.empty() && !arguments.json)
    output = unused_name(arguments.model.output_name("explain"), has_folder ? "" : ".png");
  for (const std::filesystem::path& written : {output, std::filesystem::path(heat)}) {
    arguments.model.protect_inputs(model, written);
    protect_input(arguments.like, written);
  }

  const bool is_sheet = is_figure_path(output);
  const bool has_numbers = output.extension() == ".npy" || !heat.empty();
  if (has_numbers && (has_folder || options.methods.size() > 1 || options.classes.size() > 1))
    throw UsageError("a .npy file holds one explanation. Give one method, one class and no folder");
  if (!is_sheet && !has_numbers && !output.empty() && (has_folder || !output.has_extension()))
    options.folder = output;
  if (options.folder.empty() && !output.empty()) check_figure_path(output);

  const Interruption interruption;
  const InterruptScope interrupts(Interruption::check);
  Progress bar("passes");
  Progress pictures("pictures");
  if (!has_folder) options.explain.progress = std::bind_front(&Progress::show_if_long, &bar);
  int64_t done = 0;
  ExplainReport report(model, arguments.json);
  std::vector<Comparison> drawn;
  const auto take = [&](const Comparison& result, int64_t total) {
    bar.hide();
    pictures.hide();
    if (is_sheet && total > kMostCompared)
      throw UsageError(
          fmt::format("{} pictures are too many for one sheet. Give -o the name of a folder to get "
                      "a figure for each",
                      total));
    protect_input(result.input, output);
    report.add(result, total > 1);
    if (is_sheet || has_numbers) drawn.push_back(result);
    if (has_folder) pictures.show(++done, total);
  };
  // Numbers are of one run, in which several pictures are a batch.
  options.as_batch = has_numbers;
  compare(model, inputs, options, take);
  pictures.hide();
  if (!report.has_any) throw Error("none of the pictures could be used");

  const Tensor over_picture = heat.empty() ? Tensor() : heat_map(drawn[0].explanations[0]);
  if (is_sheet) draw(drawn).save(output);
  if (output.extension() == ".npy") save(drawn[0].explanations[0], output);
  if (over_picture) write_npy(heat, over_picture);
  if (arguments.output.empty() && !output.empty()) note("wrote " + output.string());
  return report.status;
}

}  // namespace

Command explain_command() {
  const auto arguments = std::make_shared<ExplainArguments>();
  ExplainOptions& options = arguments->explain;
  Command command{"explain", "Show which pixels led to a class, a box or a channel's activation",
                  "cnnscope explain model.onnx cat.jpg -o why.png"};
  command.details =
      "With no options, it explains the model's top prediction with a class activation map (CAM). "
      "It chooses a layer and a method that suit the model, and prints both.";
  command.add(arguments->model.for_loading());
  command.add(
      {arguments->model.for_inputs(/*takes_folders=*/true),
       {"-o,--output", &arguments->output,
        "Write a .png or .svg figure, the numbers as .npy, or a folder with a figure for each "
        "picture. Without --heat or --json, the default is a new file named "
        "MODEL-INPUT-explain.png, or a new folder if the input is one",
        "FILE"},
       {"--method", &arguments->methods,
        fmt::format("Use one or more of these methods: {}. The default is auto",
                    fmt::join(explain_methods(), ", ")),
        "NAME,..."},
       {"--class", &arguments->classes,
        "Explain this class instead of the predicted one. You can repeat this option", "N|NAME"},
       {"--box", &options.box,
        "Explain this detection, as predict numbers them. The default is the best one", "N"},
       {"--threshold", &options.threshold,
        "Number only the boxes with at least this score, as predict does", "X"},
       {"--region", &options.region,
        "Explain only this rectangle of a mask, in the picture's pixels", "X0,Y0,X1,Y1"},
       {"--like", &arguments->like,
        "Explain the similarity between the input's embedding and this picture's", "PICTURE"},
       {"--layer", &options.layer,
        "Make the CAM from this layer. With a gradient method, explain this layer's channels "
        "instead of the prediction",
        "NAME"},
       {"--channel", &options.channels,
        "Explain these channels of that layer. The default is its strongest", "N,..."},
       {"--count", &options.count,
        "Show this many of the strongest channels. The default is 16, but 11 for the method "
        "channels and 4 for maximize",
        "N"},
       {"--at", &arguments->at, "Explain this position in the layer. The default is the strongest",
        "Y,X"},
       {"--cmap", &arguments->style.cmap,
        fmt::format("Draw the heat map in this colour map: {}", kColourMapsHelp), "NAME"},
       {"--opacity", &arguments->style.opacity,
        "Set the heat map's opacity over the picture, from 0 to 1. The default is 0.5", "X"},
       {"--heat", &arguments->heat, "Also save the heat map as an array of the picture's size",
        "FILE.npy"},
       {"--score", &options.score,
        "Also measure how faithful the map is, by its deletion and insertion scores"},
       {"--json", &arguments->json, "Print what was explained as JSON"},
       for_labels(arguments->labels),
       {"--scores", &options.scores, "Explain this output, if the model has several", "NAME"},
       {"--input", &options.input, "Draw the explanation on this input, if the model has several",
        "NAME"},
       {"--smooth", &options.smooth,
        "Average over this many noisy copies of the input, as SmoothGrad does", "N"},
       {"--noise", &options.noise,
        "Set the standard deviation of that noise, as a fraction of the input's range. The default "
        "is 0.15",
        "X"},
       {"--patch", &options.patch,
        "Use a patch of this many pixels a side for occlusion. The default is a seventh of the "
        "input",
        "N"},
       {"--step", &options.step,
        "Move that patch by this many pixels at a time. The default is half of the patch", "N"},
       {"--steps", &options.steps,
        "Use this many steps or masks. The default is 50 for integrated, 2000 for rise and 160 for "
        "maximize",
        "N"},
       {"--seed", &options.seed, "Seed the random noise and masks. The default is 0", "S"}});
  command.add(arguments->model.for_running());
  command.run = [arguments] { return run_explain(*arguments); };
  return command;
}

}  // namespace cnnscope::cli
