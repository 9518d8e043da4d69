#include "model/input_series.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "core/error.h"
#include "media/folder_walk.h"
#include "media/own_files.h"
#include "model/companions.h"
#include "model/read_input.h"

namespace cnnscope {
namespace fs = std::filesystem;

namespace {

bool is_folder(const Input& input) {
  std::error_code ignored;
  return path_of(input) && is_directory(*path_of(input), ignored);
}

std::vector<FoundPicture> find_pictures(std::span<const fs::path> paths, std::vector<Note>& notes) {
  std::vector<FoundPicture> pictures;
  std::set<std::string> taken = {kManifestFile, kIndexFile};
  std::map<std::string, int> attempts;
  const auto add = [&](const fs::path& path, const fs::path& shown) {
    std::string name = safe_file_name(fs::path(shown).replace_extension().string());
    while (!taken.insert(in_lower_case(name)).second) {
      const int attempt = ++attempts[in_lower_case(safe_file_name(shown.string()))];
      name = safe_file_name(shown.string()) + (attempt > 1 ? fmt::format("_{}", attempt) : "");
    }
    pictures.push_back({path, name});
  };
  for (const fs::path& path : paths) {
    std::error_code ignored;
    if (!is_directory(path, ignored)) {
      add(path, path.filename());
      continue;
    }
    const FolderListing listing = list_pictures(path, true);
    for (const auto& file : listing.files) add(file.path, file.path.lexically_relative(path));
    notes.insert(notes.end(), listing.notes.begin(), listing.notes.end());
  }
  return pictures;
}

}  // namespace

std::optional<InputSeries> InputSeries::of(const Model& model, std::span<const Input> inputs,
                                           const RunOptions& options, bool even_for_one) {
  const std::vector<InputSpec>& specs = input_specs(model);
  std::vector<fs::path> paths;
  for (const Input& input : inputs) {
    if (path_of(input) && (specs.size() == 1 || input.name.empty()))
      paths.push_back(*path_of(input));
  }
  const auto folders = std::ranges::count_if(inputs, is_folder);
  const bool all_for_one_input =
      std::ssize(specs) - std::ranges::count_if(specs, follows_from_picture) == 1 &&
      paths.size() == inputs.size() &&
      (specs.size() == 1 ||
       std::ranges::all_of(paths, [](const fs::path& path) { return path.extension() != ".npy"; }));
  if (folders == 0 && !(all_for_one_input && (inputs.size() > 1 || even_for_one))) return {};

  InputSeries series{.options = options, .inputs = {inputs.begin(), inputs.end()}};
  if (all_for_one_input) {
    series.inputs.resize(1);
  } else {
    if (folders > 1) fail<UsageError>("only one of a model's inputs can be a folder");
    series.varying = std::ranges::find_if(inputs, is_folder) - inputs.begin();
    paths = {*path_of(inputs[series.varying])};
  }
  const auto& pictures = series.pictures = find_pictures(paths, series.notes);
  series.options.picture.pixels = with_shared_windows(
      options.picture.pixels, std::ssize(pictures), [&](int64_t i) { return pictures[i].path; },
      std::ranges::any_of(specs, takes_volume));
  series.options.once = options.once && pictures.size() == 1;
  return series;
}

std::string FoundPicture::failure(const Error& error) const {
  const std::string place = path.string() + ": ";
  return (std::string_view(error.what()).starts_with(place) ? "" : place) + error.what();
}

std::vector<Input> InputSeries::inputs_with(const FoundPicture& picture) const {
  std::vector<Input> given = inputs;
  given[varying].source = picture.path;
  return given;
}

std::optional<Job> InputSeries::prepare(const Model& model, const FoundPicture& picture,
                                        std::string& failure) const {
  try {
    return model.prepare(inputs_with(picture), options);
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    failure = picture.failure(error);
  }
  return {};
}

void pick_pictures(std::vector<FoundPicture>& pictures, int64_t count, uint64_t seed) {
  // The standard fixes this engine's numbers, but not what std::sample makes of them.
  std::mt19937_64 random(seed);
  std::vector<FoundPicture> picked;
  for (size_t i = 0; i < pictures.size(); ++i) {
    if (random() % (pictures.size() - i) < count - picked.size()) picked.push_back(pictures[i]);
  }
  pictures = std::move(picked);
}

}  // namespace cnnscope
