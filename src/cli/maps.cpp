#include "cnnscope/maps.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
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

/// Lists such as "3,7,16-31" as numbers.
std::vector<int64_t> channel_numbers(const std::vector<std::string>& lists) {
  constexpr int kHighestChannel = 999'999;
  std::vector<int64_t> numbers;
  for (const std::string& part : split_patterns(lists)) {
    const char* const end = part.data() + part.size();
    int first = -1;
    const char* stop = std::from_chars(part.data(), end, first).ptr;
    int last = first;
    if (stop + 1 < end && *stop == '-') stop = std::from_chars(stop + 1, end, last = -1).ptr;
    if (stop != end || first < 0 || last < first || last > kHighestChannel)
      throw UsageError(fmt::format(
          "--channels takes numbers and rising ranges, such as 3,7,16-31, not '{}'", part));
    for (int64_t number = first; number <= last; ++number) numbers.push_back(number);
  }
  return numbers;
}

struct MapsArguments {
  ModelArguments model;
  std::string output;
  std::string labels;
  SheetOptions sheet;
  std::vector<std::string> channels;
  std::optional<int64_t> pick;
  int64_t seed = 0;
  bool filters = false;

  MapsOptions options() const {
    MapsOptions options{model.run_options(), sheet, model.layer_patterns(), labels};
    options.sheet.channels = channel_numbers(channels);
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

/// For -o FILE.png or FILE.svg.
int write_one_sheet(const MapsArguments& arguments, const Model& model, MapsOptions options) {
  const std::string& output = arguments.output;
  if (options.filters || options.pick ||
      std::ranges::any_of(arguments.model.inputs(model), is_folder))
    throw UsageError(output +
                     ": one file holds one sheet. For a folder of pictures, --pick or --filters, "
                     "give -o the name of a folder");
  arguments.model.protect_inputs(model, output);
  const Job job = arguments.model.prepare(model);
  const std::vector<int> layers = job.select(options.layers);
  const int status = report_skipped(model, job.skipped(options.layers));
  if (layers.empty()) return kBadInput;
  if (layers.size() > 1) {
    std::vector<std::string> names;
    names.reserve(layers.size());
    for (const int layer : layers) names.push_back("'" + job.layers()[layer].name + "'");
    throw UsageError(
        fmt::format("{}: one file holds one layer's sheet. Give -o the name of a folder, or choose "
                    "with --layers one of {}",
                    output, first_few(names, 4)));
  }
  const ThreadScope threads(job.threads());
  options.sheet.batch = job.batch();
  Sheet(job.run(layers)[0], options.sheet).save(output);
  return status;
}

int run_maps(const MapsArguments& arguments) {
  const MapsOptions options = arguments.options();
  const Model model = arguments.model.load();
  const Interruption interruption;
  const InterruptScope interrupts(Interruption::check);
  const std::filesystem::path output =
      arguments.output.empty() ? arguments.model.output_name("maps") : arguments.output;
  if (is_figure_path(output) && !is_folder({output}))
    return write_one_sheet(arguments, model, options);
  MapsReport report(model, output);
  write_maps(model, arguments.model.inputs(model), output, options,
             {Interruption::check, std::bind_front(&MapsReport::add, &report)});
  return report.finish();
}

}  // namespace

Command maps_command() {
  const auto arguments = std::make_shared<MapsArguments>();
  SheetOptions& sheet = arguments->sheet;
  Command command{"maps", "Draw the feature maps of every layer",
                  "cnnscope maps model.keras cat.jpg -o maps --labels classes.txt"};
  command.details =
      "Each layer gets a sheet, which is a picture with a tile for each channel. The page "
      "index.html shows all the sheets with the model's prediction.";
  command.add(arguments->model.for_loading());
  command.add({
      arguments->model.for_inputs(/*takes_folders=*/true),
      {"-o,--output", &arguments->output,
       "Write into this folder, or write one layer's sheet to this .png or .svg file. The default "
       "is the folder MODEL-INPUT-maps",
       "DIR|FILE"},
      arguments->model.for_layers(),
      {"--channels", &arguments->channels,
       "Draw only these channels, in this order, such as 3,7,16-31", "N,..."},
      {"--columns", &sheet.columns, "Put this many tiles in each row of the grid", "N"},
      {"--layout", &sheet.layout,
       "Arrange the channels as a grid, as a strip of one row, or with pca as one colour picture "
       "of their principal components",
       "NAME"},
      {"--normalize", &sheet.normalize,
       "Scale each channel alone with standard or minmax, or give all channels one scale with "
       "layer or symmetric",
       "NAME"},
      {"--cmap", &sheet.cmap, fmt::format("Use this colour map: {}", kColourMapsHelp), "NAME"},
      {"--bare", &sheet.bare,
       "Draw one pixel for each value, with no text or gaps. Layers without spatial axes are "
       "skipped"},
      {"--filters", &arguments->filters, "Also draw each layer's kernels"},
      {"--slice", &arguments->sheet.slice,
       "Draw this slice of 3-D layers. The default is the middle one", "N"},
      {"--item", &sheet.item, "Draw this item of a batch. The default is 0", "N"},
      {"--pick", &arguments->pick, "Draw only this many of the pictures, chosen at random", "N"},
      {"--seed", &arguments->seed, "Seed that random choice. The default is 0", "S"},
      for_labels(arguments->labels),
  });
  command.add(arguments->model.for_running());
  command.run = [arguments] { return run_maps(*arguments); };
  return command;
}

}  // namespace cnnscope::cli
