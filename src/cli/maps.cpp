#include "cnnscope/maps.h"

#include <fmt/format.h>

#include <memory>
#include <set>
#include <utility>

#include "cli/model_arguments.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cnnscope/interrupt.h"
#include "cnnscope/predict.h"
#include "cnnscope/text.h"

namespace cnnscope::cli {
namespace {

struct MapsArguments {
  ModelArguments model;
  std::string output;
  std::string labels;
  SheetOptions sheet;
  std::optional<int64_t> pick;
  int64_t seed = 0;
  bool filters = false;

  MapsOptions options() const {
    MapsOptions options{model.run_options(), sheet, model.layer_patterns(), labels};
    options.pick = pick;
    options.seed = seed;
    options.filters = filters;
    return options;
  }
};

/// Prints each run's result as it comes, and keeps the exit status.
class MapsReport {
 public:
  MapsReport(const Model& model, std::filesystem::path output)
      : model_(model), output_(std::move(output)) {}

  void add(const MapsResult& result, int64_t done, int64_t total) {
    progress_.hide();
    const bool alone = result.folder == output_;
    for (const Note& each : result.notes) {
      if (!alone && each.kind == Note::Kind::fault) {
        note(fmt::format("{}: {}", result.input.string(), each.text));
      } else if (said_.insert(each.text).second) {
        note(each.text);
      }
    }
    if (!result.failure.empty()) {
      report_error(result.failure);
      status_ = kDoneInPart;
    }
    // Plain values and pictures are among the sheets.
    const bool says_more = result.answer && (!result.predictions.empty() || result.answer->mask ||
                                             result.answer->task == "boxes");
    if (says_more && alone) {
      for (const std::string& line : describe(*result.answer)) print_line(line);
    } else if (says_more) {
      print_line(fmt::format("{}: {}", result.input.string(), brief(*result.answer)));
    }
    if (!result.skipped.empty() && !std::exchange(named_skipped_, true)) {
      status_ = report_skipped(model_, result.skipped);
    }
    sheets_ += std::ssize(result.layers);
    if (!alone) progress_.show(done, total);
  }

  int finish() {
    progress_.hide();
    note(fmt::format("{} written. Open {}", counted(sheets_, "sheet"),
                     (output_ / "index.html").string()));
    return status_;
  }

 private:
  const Model& model_;
  std::filesystem::path output_;
  Progress progress_{"pictures"};
  std::set<std::string> said_;
  bool named_skipped_ = false;
  int64_t sheets_ = 0;
  int status_ = kDone;
};

int run_maps(const MapsArguments& arguments) {
  const MapsOptions options = arguments.options();
  const Model model = arguments.model.load();
  const Interruption interruption;
  const InterruptScope interrupts(Interruption::check);
  MapsReport report(model, arguments.output);
  write_maps(model, arguments.model.inputs(model), arguments.output, options,
             {Interruption::check, std::bind_front(&MapsReport::add, &report)});
  return report.finish();
}

}  // namespace

Command maps_command() {
  const auto arguments = std::make_shared<MapsArguments>();
  SheetOptions& sheet = arguments->sheet;
  Command command{"maps", "Draw every layer's feature maps",
                  "cnnscope maps model.keras cat.jpg -o maps --labels classes.txt"};
  Argument inputs = arguments->model.for_inputs();
  inputs.help = "Pictures, .npy arrays or folders; NAME=FILE for one of several inputs";
  command.add(arguments->model.for_loading());
  command.add({
      inputs,
      {"-o,--output", &arguments->output, "The folder to write into", "DIR", true},
      arguments->model.for_layers(),
      {"--labels", &arguments->labels, "Class names, as text, JSON or YAML", "FILE"},
      {"--layout", &sheet.layout, "grid, strip for one row, or pca for one colour picture", "NAME"},
      {"--normalize", &sheet.normalize,
       "standard or minmax for each channel; layer or symmetric for one scale", "NAME"},
      {"--cmap", &sheet.cmap, "viridis, magma, inferno, gray, coolwarm or RdBu_r", "NAME"},
      {"--bare", &sheet.bare, "One pixel a value and nothing else; only spatial layers"},
      {"--filters", &arguments->filters, "Also draw each layer's kernel"},
      {"--slice", &arguments->sheet.slice, "The slice of 3-D layers. Default: the middle", "N"},
      {"--item", &sheet.item, "The item of a batch. Default: 0", "N"},
      {"--pick", &arguments->pick, "Draw only this many pictures, chosen at random", "N"},
      {"--seed", &arguments->seed, "For --pick. Default: 0", "S"},
  });
  command.add(arguments->model.for_running());
  command.run = [arguments] { return run_maps(*arguments); };
  return command;
}

}  // namespace cnnscope::cli
