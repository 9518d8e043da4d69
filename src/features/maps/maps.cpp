#include "cnnscope/maps.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/maps/pages.h"
#include "features/maps/pictures.h"
#include "features/maps/sheet_queue.h"
#include "media/output_folder.h"
#include "model/head.h"
#include "model/job.h"
#include "model/read_input.h"

namespace cnnscope {
namespace {

namespace fs = std::filesystem;

const fs::path* path_of(const Input& input) { return std::get_if<fs::path>(&input.source); }

bool is_folder(const Input& input) {
  std::error_code ignored;
  return path_of(input) && is_directory(*path_of(input), ignored);
}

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

  /// Runs the model with each picture in turn as inputs[varying].
  void write_each(std::vector<Input> inputs, size_t varying, std::span<const FoundPicture> pictures,
                  const fs::path& path, std::vector<Note> skipped_files,
                  const PixelOptions& pixels) const {
    OutputFolder folder(path, Writer::maps, {kIndexFile, kManifestFile}, inputs_);
    RunOptions run = options_.run;
    run.picture.pixels = pixels;
    run.once = run.once && pictures.size() == 1;
    std::vector<MapsResult> results;
    std::set<std::string> written;
    const auto finish = [&] {
      folder.write(kManifestFile, collection_manifest(model_, results));
      folder.write(kIndexFile, collection_index(model_, results));
      folder.commit(written);
    };
    try {
      for (const FoundPicture& picture : pictures) {
        inputs[varying].source = picture.path;
        MapsResult& result =
            results.emplace_back(one_of_many(inputs, run, {picture.path, path / picture.name}));
        if (result.failure.empty()) written.insert(picture.name);
        if (results.size() == 1)
          result.notes.insert(result.notes.begin(), skipped_files.begin(), skipped_files.end());
        listener_.on_result(result, std::ssize(results), std::ssize(pictures));
        result.layers = std::vector<DrawnLayer>();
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
  /// A picture that cannot be used gives a result that says why.
  MapsResult one_of_many(std::span<const Input> inputs, const RunOptions& run,
                         MapsResult result) const {
    std::optional<Job> job;
    try {
      job = model_.prepare(inputs, run);
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      const std::string place = result.input.string() + ": ";
      result.failure =
          (std::string_view(error.what()).starts_with(place) ? "" : place) + error.what();
    }
    if (job) draw(*job, result);
    return result;
  }

  /// By their numbers, the layers that get a sheet, with their files.
  std::map<int, DrawnLayer> layers_to_draw(const Job& job, const SheetOptions& sheet) const {
    const size_t digits = std::max<size_t>(3, std::to_string(job.layers().size()).size());
    std::map<int, DrawnLayer> drawn;
    for (const int number : job.select(options_.layers)) {
      const LayerInfo& layer = job.layers()[number];
      if (sheet.bare && spatial_axis_count(layer.shape, layer.channel_axis, sheet.batch) == 0)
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
    Head head(feed_of(job), names_);
    if (sheet_options.bare) head.outputs.clear();
    require_fit(names_, head.outputs);
    std::vector<int> wanted;
    std::vector<std::string> files;
    for (const auto& [number, layer] : drawn) {
      wanted.push_back(number);
      files.push_back(layer.file);
      if (!layer.filters_file.empty()) files.push_back(layer.filters_file);
    }
    // Naming the classes asks for predictions, even where the chosen layers stop short of them.
    for (const int output : head.class_layers()) {
      if (names_.are_given && !drawn.contains(output)) wanted.push_back(output);
    }

    files.insert(files.end(), {kIndexFile, kManifestFile});
    OutputFolder folder(result.folder, Writer::maps, files, inputs_);
    SheetQueue queue(folder);
    job.stream(wanted, [&](const LayerValues& layer) {
      listener_.on_layer();
      if (auto predictions = head.predict(layer, sheet_options.item))
        result.predictions.push_back(*predictions);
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
    for (const Predictions& predictions : result.predictions) {
      if (predictions.assumption) result.notes.push_back(*predictions.assumption);
    }
    if (names_.are_given && result.predictions.empty()) {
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
  std::vector<fs::path> paths;
  for (const Input& input : inputs) {
    if (path_of(input)) writer.protect(paths.emplace_back(*path_of(input)));
  }

  const auto folders = std::ranges::count_if(inputs, is_folder);
  const bool all_for_one_input = model.inputs().size() == 1 && paths.size() == inputs.size();
  if (folders == 0 && !(all_for_one_input && (inputs.size() > 1 || options.pick))) {
    if (options.pick) fail<UsageError>("there is one set of inputs to pick from. Give a folder");
    return writer.write_one(inputs, folder);
  }
  size_t varying = 0;
  if (all_for_one_input) {
    inputs = inputs.first(1);
  } else {
    if (folders > 1) fail<UsageError>("only one of a model's inputs can be a folder");
    varying = std::ranges::find_if(inputs, is_folder) - inputs.begin();
    paths = {*path_of(inputs[varying])};
  }
  std::vector<Note> skipped_files;
  std::vector<FoundPicture> pictures = find_pictures(paths, skipped_files);
  for (const FoundPicture& picture : pictures) writer.protect(picture.path);
  // The depth is that of them all, whichever are picked.
  const PixelOptions pixels = with_shared_windows(
      options.run.picture.pixels, std::ssize(pictures), [&](int64_t i) { return pictures[i].path; },
      std::ranges::any_of(ModelState::of(model).network.info().inputs, takes_volume));
  if (options.pick) pick_pictures(pictures, *options.pick, options.seed);
  writer.write_each({inputs.begin(), inputs.end()}, varying, pictures, folder, skipped_files,
                    pixels);
}

}  // namespace cnnscope
