// The folder that a scan's results are written to.
#include <algorithm>
#include <map>
#include <set>

#include "cnnscope/interrupt.h"
#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/scan/evidence.h"
#include "media/output_folder.h"

namespace cnnscope {
namespace {

namespace fs = std::filesystem;

constexpr const char* kChannelsFile = "channels.csv";
constexpr const char* kHitsFile = "top.csv";
constexpr const char* kMistakesFile = "mistakes.png";
constexpr const char* kClassCamsFile = "class_cams.png";

/// All but the figures. The page comes last.
std::vector<std::string> scan_files(const Scan& scan) {
  std::vector<std::string> names = {kChannelsFile, kHitsFile, kScanFile, kIndexFile};
  if (scan.classifier.exists()) names.insert(names.begin(), kPredictionsFile);
  return names;
}

std::vector<std::map<int64_t, Region>> fields_of_hits(const ScanContext& context) {
  std::vector<std::map<int64_t, Region>> fields(context.scan.layers.size());
  parallel_for(std::ssize(fields), [&](int64_t i) {
    const ScannedLayer& layer = context.scan.layers[i];
    for (int64_t c = 0; c < std::ssize(layer.channels); ++c) {
      for (const Hit& hit : layer.hits(c)) {
        if (!fields[i].contains(hit.position))
          fields[i][hit.position] = context.field(layer, hit.position);
      }
    }
  });
  return fields;
}

/// By file, the figures of a classifier's answers. One that cannot be made costs only itself.
std::map<std::string, Figure> draw_answers(const ScanContext& context, ScanPage& page,
                                           std::vector<Note>& notes) {
  const Evaluation& evaluation = page.evaluation;
  std::map<std::string, Figure> figures;
  const auto add = [&](const std::string& key, const std::string& file, const auto& draw) {
    try {
      figures.emplace(file, draw(context, evaluation));
      page.figures[key] = file;
    } catch (const Error& error) {
      InterruptScope::poll();
      notes.push_back({fmt::format("{} is not drawn: {}", file, error.what())});
    }
  };
  if (!drawn_mistakes(page.scan, evaluation).empty())
    add("mistakes", kMistakesFile, [](const auto&... both) { return draw_mistakes(both...); });
  if (evaluation.judged > 0) add("classes", kClassCamsFile, draw_class_cams);
  for (size_t i = 0; i < page.scan.shortcuts.size(); ++i) {
    add(std::to_string(i), fmt::format("shortcut_{}.png", i + 1),
        [&](const auto&... both) { return draw_shortcut(both..., page.scan.shortcuts[i]); });
  }
  return figures;
}

/// All of a few layers. Of many, the last and widest at each size of map, as Zeiler and Fergus
/// show.
std::vector<const ScannedLayer*> representative_layers(const Scan& scan) {
  constexpr size_t kFew = 8;
  std::vector<const ScannedLayer*> chosen;
  for (const ScannedLayer& layer : scan.layers) {
    // Squeeze-and-excitation puts small vectors between the maps.
    const bool is_vector = element_count(layer.extents) == 1 && &layer != &scan.layers.back();
    if (scan.layers.size() > kFew && is_vector) continue;
    if (scan.layers.size() <= kFew || chosen.empty() || chosen.back()->extents != layer.extents) {
      chosen.push_back(&layer);
    } else if (layer.channels.size() >= chosen.back()->channels.size()) {
      chosen.back() = &layer;
    }
  }
  return chosen;
}

std::vector<const ScannedLayer*> layers_to_draw(const Scan& scan, const ScanDrawing& drawing) {
  if (drawing.layers.empty()) return representative_layers(scan);
  std::vector<std::string> names;
  std::vector<const ScannedLayer*> chosen;
  for (const ScannedLayer& layer : scan.layers) {
    names.push_back(layer.name);
    if (any_matches(drawing.layers, layer.name)) chosen.push_back(&layer);
  }
  for (const std::string& pattern : drawing.layers) {
    const auto matches = [&](const std::string& name) { return any_matches({&pattern, 1}, name); };
    if (std::ranges::none_of(names, matches)) {
      fail<UsageError>("no scanned layer matches '{}'{}", pattern, suggestion(pattern, names));
    }
  }
  return chosen;
}

/// Both numbers count from 0.
std::string scan_sheet_name(int64_t layer, const std::string& name, int64_t sheet) {
  return fmt::format("top_{:03}_{}{}.png", layer, safe_file_name(name),
                     sheet == 0 ? "" : fmt::format("_{}", sheet + 1));
}

struct PlannedSheet {
  const ScannedLayer* layer;
  std::string file;
  std::vector<int64_t> channels;
};

std::vector<PlannedSheet> plan_sheets(const ScanContext& context, const ScanDrawing& drawing) {
  std::vector<PlannedSheet> sheets;
  if (drawing.channels == 0) return sheets;
  for (const ScannedLayer* layer : layers_to_draw(context.scan, drawing)) {
    const std::vector<int64_t> channels =
        LayerEvidence(context, *layer).strongest(drawing.channels);
    for (int64_t i = 0; i < std::ssize(channels); ++i) {
      if (i % kSheetChannels == 0) {
        const int64_t number = layer - context.scan.layers.data();
        sheets.push_back({layer, scan_sheet_name(number, layer->name, i / kSheetChannels)});
      }
      sheets.back().channels.push_back(channels[i]);
    }
  }
  return sheets;
}

/// Returns lines that a user should see.
std::vector<Note> write_sheets(const ScanContext& context, const std::vector<PlannedSheet>& sheets,
                               OutputFolder& folder, ScanPage& page, const ScanProgress& progress) {
  int64_t total = 0;
  int64_t undrawn = 0;
  for (const ScannedLayer& layer : context.scan.layers) {
    for (int64_t c = 0; c < std::ssize(layer.channels); ++c) {
      undrawn += shown_hits(layer, c).empty() ? 0 : 1;
    }
  }
  const int64_t live = undrawn;
  for (const PlannedSheet& sheet : sheets) {
    undrawn -= std::ssize(sheet.channels);
    for (const int64_t c : sheet.channels) total += std::ssize(shown_hits(*sheet.layer, c));
  }
  int64_t done = 0;
  std::set<std::string> gaps;
  for (const PlannedSheet& planned : sheets) {
    ScanSheet sheet =
        LayerEvidence(context, *planned.layer).draw(planned.channels, [&](int64_t more) {
          done += more;
          if (progress) progress(done, total);
        });
    folder.write(planned.file, [&](const ByteSink& sink) { sheet.finish().encode(sink); });
    page.sheets.push_back({planned.layer, planned.file, sheet.layout});
    gaps.merge(sheet.gaps);
  }
  std::vector<Note> notes;
  notes.reserve(gaps.size() + 1);
  for (const std::string& gap : gaps)
    notes.push_back({"left out of the sheets: " + gap, Note::Kind::left_out});
  if (undrawn > 0 && !sheets.empty()) {
    notes.push_back({fmt::format(
        "the sheets show {} of the {} channels that fire, and the page has the patches of all. To "
        "draw and project them all: {} {}",
        live - undrawn, live, option("sheets", "*"), option("channels", "all"))});
  }
  return notes;
}

}  // namespace

void check_scan_output(const Scan& scan, const fs::path& folder, const ScanDrawing& drawing) {
  scan_rule(drawing.method);
  if (drawing.channels.value_or(0) < 0)
    fail<UsageError>("the number of channels must be 0 or more");
  layers_to_draw(scan, drawing);
  std::error_code ignored;
  if (folder.empty() || (exists(folder, ignored) && !is_directory(folder, ignored))) {
    fail<UsageError>("{}: this is not a folder. Choose another output name", folder.string());
  }
  std::vector<std::string> names = scan_files(scan);
  if (!scan.evaluation().numbers.empty())
    names.insert(names.end(), {kMistakesFile, kClassCamsFile});
  OutputFolder::check(folder, Writer::scan, names, {});
}

std::vector<Note> write_scan(const Model& model, const Scan& scan, const fs::path& folder,
                             const ScanDrawing& drawing, const ScanProgress& progress) {
  const ThreadScope threads(drawing.threads);
  scan.require_pictures();
  check_scan_output(scan, folder, drawing);
  const ScanContext context(model, scan, drawing);
  const std::vector<PlannedSheet> sheets = plan_sheets(context, drawing);
  std::error_code ignored;
  ScanPage page{scan, scan.findings(),         drawing.method,
                {},   fields_of_hits(context), std::bind_front(&ScanContext::patch, &context)};
  std::vector<Note> notes;
  const std::map<std::string, Figure> figures = draw_answers(context, page, notes);
  std::vector<std::string> names = scan_files(scan);
  for (const PlannedSheet& sheet : sheets) names.insert(names.end() - 1, sheet.file);
  for (const auto& figure : figures) names.insert(names.end() - 1, figure.first);
  const OutputFolder::Inputs none;
  OutputFolder files(folder, Writer::scan, names, none);
  page.way_to_pictures = relative(scan.data.root, folder, ignored);
  std::ranges::copy(write_sheets(context, sheets, files, page, progress),
                    std::back_inserter(notes));
  std::vector<std::pair<std::string, std::function<void(const ByteSink&)>>> writers = {
      {kIndexFile, [&](const ByteSink& sink) { sink(scan_html(page)); }},
      {kChannelsFile, std::bind_front(write_channels_table, std::cref(page))},
      {kHitsFile, std::bind_front(write_hits_table, std::cref(page))},
      {kScanFile, [&](const ByteSink& sink) { scan.encode(sink); }}};
  if (scan.classifier.exists())
    writers.emplace_back(kPredictionsFile,
                         std::bind_front(write_predictions_table, std::cref(page)));
  for (const auto& figure : figures)
    writers.emplace_back(figure.first, [&](const ByteSink& sink) { figure.second.encode(sink); });
  parallel_for(std::ssize(writers),
               [&](int64_t i) { files.write(writers[i].first, writers[i].second); });
  files.commit();
  return notes;
}

}  // namespace cnnscope
