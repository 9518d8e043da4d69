#include "cnnscope/maps.h"

#include <algorithm>
#include <iterator>

#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/maps/pages.h"
#include "features/maps/sheet_queue.h"
#include "media/output_folder.h"
#include "model/head.h"
#include "model/input_series.h"
#include "model/job.h"

namespace cnnscope {
namespace {

namespace fs = std::filesystem;

/// Of each picture's outputs, for the index of them all.
constexpr int64_t kMostKeptValues = 32;

class MapsWriter {
 public:
  MapsWriter(const Model& model, const MapsOptions& options, const MapsListener& listener)
      : model_(model), options_(options), listener_(listener), names_(model, options.labels) {
    for (const fs::path& file : model.files()) protect(file);
    protect(names_.file);
  }

  void protect(const fs::path& input) { inputs_.insert(identity_of(input)); }

  void write_one(std::span<const Input> inputs, const fs::path& folder) const {
    const bool named = !inputs.empty() && path_of(inputs[0]);
    MapsResult result{named ? *path_of(inputs[0]) : "", folder};
    draw(model_.prepare(inputs, options_.run), result);
    listener_.on_result(result, 1, 1);
  }

  void write_each(const InputSeries& series, const fs::path& path) const {
    OutputFolder folder(path, Writer::maps, {kIndexFile, kManifestFile}, inputs_);
    std::vector<MapsResult> results;
    std::set<std::string> written;
    const auto finish = [&] {
      folder.write(kManifestFile, collection_manifest(model_, results));
      folder.write(kIndexFile, collection_index(model_, results));
      folder.commit(written);
    };
    try {
      for (const FoundPicture& picture : series.pictures) {
        MapsResult& result = results.emplace_back(MapsResult{picture.path, path / picture.name});
        if (const auto job = series.prepare(model_, picture, result.failure)) draw(*job, result);
        if (result.failure.empty()) written.insert(picture.name);
        if (results.size() == 1)
          result.notes.insert(result.notes.begin(), series.notes.begin(), series.notes.end());
        listener_.on_result(result, std::ssize(results), std::ssize(series.pictures));
        result.layers = std::vector<DrawnLayer>();
        if (auto& answer = result.answer) {
          answer->backdrop = {};
          answer->mask = answer->picture = {};
          std::erase_if(answer->values, [](const OutputValues& each) {
            return each.values.size() > kMostKeptValues;
          });
        }
      }
    } catch (...) {
      // Otherwise this run's pictures would stay among an earlier one's, under that one's index.
      if (!written.empty()) finish();
      throw;
    }
    if (written.empty()) fail("none of the pictures could be used, so nothing was written");
    finish();
  }

 private:
  /// By their numbers, the layers that get a sheet, with their files.
  std::map<int, DrawnLayer> layers_to_draw(const Job& job, const SheetOptions& sheet) const {
    const size_t digits = std::max<size_t>(3, std::to_string(job.layers().size()).size());
    std::map<int, DrawnLayer> drawn;
    const Feed& feed = feed_of(job);
    const std::vector<bool> minor = sheet.bare || !options_.layers.empty()
                                        ? std::vector<bool>(job.layers().size())
                                        : feed.minor_layers();
    for (const int number : job.select(options_.layers)) {
      const LayerInfo& layer = job.layers()[number];
      if (minor[number] ||
          (sheet.bare && spatial_axis_count(layer.shape, layer.channel_axis, sheet.batch) == 0))
        continue;
      drawn[number] = {layer,
                       fmt::format("{:0{}}_{}.png", number, digits, safe_file_name(layer.name))};
      if (options_.filters && has_filters(job, number)) {
        drawn[number].filters_file = fmt::format("{:0{}}.filters.png", number, digits);
      }
    }
    if (drawn.empty() && job.skipped(options_.layers).empty()) {
      fail<UsageError>("{}: bare sheets are only for layers with spatial axes, and none is chosen",
                       model_.path().string());
    }
    return drawn;
  }

  void draw(const Job& job, MapsResult& result) const {
    SheetOptions sheet_options = options_.sheet;
    sheet_options.batch = job.batch();
    sheet_options.nearest_slice = true;
    sheet_options.check();
    std::map<int, DrawnLayer> drawn = layers_to_draw(job, sheet_options);
    const Feed& feed = feed_of(job);
    std::optional<Head> head;
    // Naming the classes asks for the answer, even where the chosen layers stop short of it.
    const auto is_drawn = [&](int output) { return drawn.contains(output); };
    if (!sheet_options.bare && (options_.layers.empty() || names_.are_given ||
                                std::ranges::any_of(job.outputs(), is_drawn))) {
      head.emplace(feed, names_);
      if (!head->detector) require_fit(names_, head->outputs);
    }
    const std::vector<ValueId> answering = head ? head->wanted() : std::vector<ValueId>();
    std::map<ValueId, Tensor> known;
    std::vector<int> wanted;
    std::vector<std::string> files;
    for (const auto& [number, layer] : drawn) {
      wanted.push_back(number);
      files.push_back(layer.file);
      if (!layer.filters_file.empty()) files.push_back(layer.filters_file);
    }
    for (int layer = 0; layer < std::ssize(job.layers()); ++layer) {
      if (!drawn.contains(layer) &&
          std::ranges::count(answering, feed.graph->layers[layer].view.value) > 0)
        wanted.push_back(layer);
    }

    files.insert(files.end(), {kIndexFile, kManifestFile});
    OutputFolder folder(result.folder, Writer::maps, files, inputs_);
    SheetQueue queue(folder);
    job.stream(wanted, [&](const LayerValues& layer) {
      listener_.on_layer();
      const ValueId value = feed.graph->layers[layer.index].view.value;
      if (std::ranges::count(answering, value) > 0) known[value] = layer.stored;
      const auto entry = drawn.find(layer.index);
      if (entry == drawn.end()) return;
      const Sheet sheet(layer, sheet_options);
      entry->second.height = sheet.height();
      entry->second.width = sheet.width();
      entry->second.facts = sheet.facts();
      queue.add(sheet, entry->second.file,
                std::min(layer.stored.size(), sheet.height() * sheet.width()));
    });
    queue.flush();
    for (const auto& [number, layer] : drawn) {
      const auto kernel = layer.filters_file.empty() ? std::nullopt : filters(job, number);
      if (!kernel) continue;
      listener_.on_layer();
      folder.write(layer.filters_file, cnnscope::draw(*kernel).png());
    }

    for (auto& entry : drawn) result.layers.push_back(std::move(entry.second));
    check_slice(result);
    check_channels(result, sheet_options);
    if (!answering.empty()) {
      const JobState& state = JobState::of(job);
      result.answer = head->answer(state, sheet_options.item, head->complete(state, known));
      result.predictions = result.answer->classes;
    }
    result.preprocessing = job.preprocessing();
    result.skipped = job.skipped(options_.layers);
    result.notes = job.notes();
    add_notes(sheet_options, result);
    folder.write(kManifestFile, run_manifest(model_, result, sheet_options));
    folder.write(kIndexFile, run_index(model_, result, sheet_options));
    folder.commit();
  }

  /// A thin layer shows its nearest slice, but some layer must have the one asked for.
  void check_slice(const MapsResult& result) const {
    if (!options_.sheet.slice) return;
    const int64_t slice = *options_.sheet.slice;
    int64_t most = 0;
    for (const DrawnLayer& layer : result.layers) most = std::max(most, layer.facts.slices);
    if (most == 0)
      fail<UsageError>("a slice was chosen, but no layer drawn has three spatial axes");
    if (slice >= most || slice < -most) {
      fail<UsageError>("there is no slice {}. Choose one from 0 to {}", slice, most - 1);
    }
  }

  void add_notes(const SheetOptions& sheet, MapsResult& result) const {
    if (sheet.batch > 1) {
      result.notes.push_back({fmt::format("batch: item {} of {} is drawn; {} chooses another",
                                          sheet.item, sheet.batch, option("item"))});
    }
    if (result.answer) std::ranges::copy(result.answer->notes, std::back_inserter(result.notes));
    const bool has_classes =
        !result.predictions.empty() ||
        (result.answer && (result.answer->task == "boxes" || result.answer->mask));
    if (names_.are_given && !has_classes) {
      result.notes.push_back({"the class names were not used, as there are no predictions"});
    }
    if (const DrawnLayer* broken = result.first_non_finite()) {
      result.notes.push_back(
          {fmt::format("warning: '{}' is the first layer drawn with values that are not finite: {} "
                       "NaN, {} infinite",
                       broken->layer.name, broken->facts.nans, broken->facts.infinities),
           Note::Kind::fault});
    }
  }

  const Model& model_;
  const MapsOptions& options_;
  const MapsListener& listener_;
  ClassNames names_;
  OutputFolder::Inputs inputs_;
};

}  // namespace

const DrawnLayer* MapsResult::first_non_finite() const {
  const auto found = std::ranges::find_if(layers, [](const DrawnLayer& layer) {
    return layer.facts.nans + layer.facts.infinities > 0;
  });
  return found == layers.end() ? nullptr : &*found;
}

void write_maps(const Model& model, std::span<const Input> inputs, const fs::path& folder,
                const MapsOptions& options, const MapsListener& listener) {
  if (folder.empty()) fail<UsageError>("the output folder has no name. Write . for this one");
  if (options.pick && *options.pick < 1)
    fail<UsageError>("pick 1 picture or more, not {}", *options.pick);
  const ThreadScope threads(options.run.threads);
  MapsWriter writer(model, options, listener);
  for (const Input& input : inputs) {
    if (path_of(input)) writer.protect(*path_of(input));
  }
  std::optional<InputSeries> series =
      InputSeries::of(model, inputs, options.run, options.pick.has_value());
  if (!series) {
    if (options.pick) fail<UsageError>("there is one set of inputs to pick from. Give a folder");
    return writer.write_one(inputs, folder);
  }
  for (const FoundPicture& picture : series->pictures) writer.protect(picture.path);
  if (options.pick) pick_pictures(series->pictures, *options.pick, options.seed);
  writer.write_each(*series, folder);
}

}  // namespace cnnscope
