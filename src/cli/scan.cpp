#include "cnnscope/scan.h"

#include <fmt/format.h>
#include <charconv>
#include <memory>

#include "cli/model_arguments.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cnnscope/error.h"
#include "cnnscope/interrupt.h"
#include "cnnscope/text.h"

namespace cnnscope::cli {
namespace {

struct ScanArguments {
  ModelArguments model;
  std::string folder;
  std::string output;
  ScanOptions options;
  std::vector<std::string> sheets;
  std::string channels;
  std::string labels;
  std::string method = "deconvnet";
  std::string part;
  std::vector<std::string> merged;
};

int64_t whole_number(std::string_view text, std::string_view expected) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) throw UsageError(std::string(expected));
  return number;
}

DataSet chosen_pictures(const ScanArguments& arguments) {
  const std::string_view part = arguments.part;
  if (part.empty()) return pictures_in(arguments.folder);
  constexpr std::string_view kExpected = "--part takes two numbers, such as 2/8";
  const size_t slash = part.find('/');
  const int64_t number = whole_number(part.substr(0, slash), kExpected);
  const int64_t count = whole_number(slash < part.size() ? part.substr(slash + 1) : "", kExpected);
  return part_of(pictures_in(arguments.folder), number, count);
}

ScanDrawing chosen_drawing(const ScanArguments& arguments) {
  ScanDrawing drawing{split_patterns(arguments.sheets),
                      {},
                      arguments.method,
                      arguments.model.run_options().threads};
  if (!arguments.channels.empty()) {
    drawing.channels = arguments.channels == "all"
                           ? INT64_MAX
                           : whole_number(arguments.channels, "--channels takes a number, or all");
  }
  return drawing;
}

void print_findings(const Scan& scan) {
  constexpr size_t kMostPlaces = 4;
  constexpr size_t kMostChannels = 6;
  int64_t channels = 0;
  for (const ScannedLayer& layer : scan.layers) channels += std::ssize(layer.channels);
  const std::vector<Finding> findings = scan.findings();
  print_line(fmt::format("{} in {}, on {}: {}", counted(channels, "channel"),
                         counted(std::ssize(scan.layers), "layer"),
                         counted(scan.data.count(ScanPicture::State::scanned), "picture"),
                         counted(std::ssize(findings), "finding")));
  for (const Finding& finding : findings) {
    print_line("- " + finding.text);
    const size_t named = std::min(finding.places.size(), kMostPlaces);
    for (const Finding::Place& place : std::span(finding.places).first(named)) {
      std::string list;
      for (size_t i = 0; place.channels.size() <= kMostChannels && i < place.channels.size(); ++i) {
        list += fmt::format("{}{}", i == 0 ? " (" : ", ", place.channels[i]);
        if (!place.originals.empty()) list += fmt::format(" like {}", place.originals[i]);
      }
      print_line(
          fmt::format("    {}: {}{}{}", place.layer, place.text, list, list.empty() ? "" : ")"));
    }
    if (finding.places.size() > named) {
      print_line(fmt::format("    and {} more", finding.places.size() - named));
    }
    for (const std::string& line : finding.advice) print_line("    " + line);
  }
}

/// Returns whether there were any.
bool report_unreadable(const DataSet& data) {
  for (int64_t i = 0; i < std::ssize(data.pictures); ++i) {
    if (data.pictures[i].state != ScanPicture::State::unreadable) continue;
    report_error(fmt::format("{}: {}", data.path(i).string(), data.pictures[i].failure));
  }
  return data.count(ScanPicture::State::unreadable) > 0;
}

/// The default is the same for the same command, so that it finds its checkpoint again.
std::string output_folder(const ScanArguments& arguments) {
  if (!arguments.output.empty()) return arguments.output;
  std::string command = arguments.part.empty() ? "scan" : "scan-" + arguments.part;
  if (const size_t slash = command.find('/'); slash != command.npos)
    command.replace(slash, 1, "of");
  return arguments.model.output_name(arguments.folder, command);
}

int run_scan(const ScanArguments& arguments) {
  const std::filesystem::path output = output_folder(arguments);
  ScanOptions options = arguments.options;
  options.run = arguments.model.run_options();
  options.layers = arguments.model.layer_patterns();
  options.checkpoint = output / kScanFile;
  options.labels = std::filesystem::path(arguments.labels);
  const ScanDrawing drawing = chosen_drawing(arguments);
  const Model model = arguments.model.load();

  Scanner scanner(model, chosen_pictures(arguments), options);
  const Scan& scan = scanner.result();
  check_scan_output(scan, output, drawing);
  report_notes(scanner.notes());
  const size_t reported = scanner.notes().size();
  int status = report_skipped(model, scanner.skipped());

  const Interruption interruption;
  const InterruptScope interrupts(Interruption::check);
  for (const std::filesystem::path part : arguments.merged) {
    std::error_code ignored;
    const Scan loaded = Scan::load(is_directory(part, ignored) ? part / kScanFile : part);
    scanner.add(loaded, part.string());
  }
  report_notes(std::span(scanner.notes()).subspan(reported));
  {
    Progress bar("pictures");
    scanner.run(std::bind_front(&Progress::show, &bar));
  }
  report_notes(scan.pixel_notes());
  scan.require_pictures();
  if (report_unreadable(scan.data)) status = kDoneInPart;
  if (!arguments.part.empty()) {
    note(fmt::format("part {} is scanned. Join it to the others with --merge {}", arguments.part,
                     output.string()));
    return status;
  }
  report_notes(scanner.find_shortcuts());
  const Evaluation evaluation = scan.evaluation();
  report_notes(evaluation.notes);
  for (const std::string& line : evaluation.lines(scan.data)) print_line(line);
  print_findings(scan);
  Progress bar(drawing.method == "none" ? "patches" : "projections");
  const std::vector<Note> notes =
      write_scan(model, scan, output, drawing, std::bind_front(&Progress::show, &bar));
  bar.hide();
  status = std::max(status, report_notes(notes));
  note(fmt::format("Open {}", (output / "index.html").string()));
  return status;
}

}  // namespace

Command scan_command() {
  const auto arguments = std::make_shared<ScanArguments>();
  ScanOptions& options = arguments->options;
  Command command{"scan",
                  "Find what each channel responds to in a data set, and where the model is wrong",
                  "cnnscope scan model.keras horse-or-human/ -o scan"};
  command.details =
      "It runs the model on every picture, looks for dead channels, duplicate channels and "
      "shortcuts, and writes a web page. If you stop it, the same command continues from its "
      "checkpoint.";
  Argument layers = arguments->model.for_layers();
  layers.help += ". The default is every activation layer";
  command.add(arguments->model.for_loading());
  command.add({
      {"FOLDER", &arguments->folder, "The pictures, with a subfolder for each class", "", true},
      {"-o,--output", &arguments->output,
       "Write into this folder, and continue from the checkpoint in it. The default is "
       "MODEL-FOLDER-scan",
       "DIR"},
      layers,
      for_labels(arguments->labels),
      {"--top", &options.top, "Keep this many top pictures for each channel. The default is 9",
       "N"},
      {"--sheets", &arguments->sheets,
       "Draw sheets for these layers. The default is one layer for each size of feature map",
       "GLOB,..."},
      {"--channels", &arguments->channels,
       "Draw this many of each layer's strongest channels, or all. The default is from 16 to 64",
       "N"},
      {"--method", &arguments->method,
       "Project the activations back to pixels with deconvnet, guided or gradient, or skip that "
       "with none",
       "NAME"},
      {"--restart", &options.restart, "Start again, and ignore the checkpoint"},
      {"--checkpoint-every", &options.checkpoint_seconds,
       "Save a checkpoint this often. The default is 10", "SECONDS"},
      {"--part", &arguments->part,
       "Scan only part I of N equal parts, and draw nothing. Use it to share a scan between "
       "machines",
       "I/N"},
      {"--merge", &arguments->merged,
       "Add a part that was scanned elsewhere. You can repeat this option", "DIR"},
  });
  command.add(arguments->model.for_running());
  command.run = [arguments] { return run_scan(*arguments); };
  return command;
}

}  // namespace cnnscope::cli
