#include "features/maps/pictures.h"

#include <algorithm>
#include <cctype>
#include <random>
#include <set>

#include "cnnscope/array_file.h"
#include "cnnscope/picture.h"
#include "core/error.h"
#include "features/maps/folder.h"

namespace cnnscope {
namespace {

namespace fs = std::filesystem;

std::string in_lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return text;
}

bool is_from_maps(const fs::path& file) {
  return holds_maps(file.parent_path()) && written_by_us(file);
}

std::vector<fs::path> files_below(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied,
                                         error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(ignored) && !(entry.depth() > 0 && is_from_maps(*entry))) {
      files.push_back(entry->path());
    }
  }
  if (error) fail("{}: cannot be listed: {}", folder.string(), error.message());
  std::sort(files.begin(), files.end());
  return files;
}

std::vector<fs::path> pictures_below(const fs::path& folder) {
  const std::vector<fs::path> files = files_below(folder);
  for (const auto usable : {is_meant_as_picture, is_npy}) {
    std::vector<fs::path> found;
    std::copy_if(files.begin(), files.end(), std::back_inserter(found), usable);
    if (!found.empty()) return found;
  }
  fail("{}: this folder holds no pictures or .npy arrays. Check the path", folder.string());
}

}  // namespace

bool is_meant_as_picture(const fs::path& file) {
  static const std::set<std::string> endings = {".png", ".jpg",  ".jpeg", ".bmp",
                                                ".gif", ".webp", ".tif",  ".tiff"};
  return endings.contains(in_lower_case(file.extension())) || is_picture(file);
}

std::vector<FoundPicture> find_pictures(std::span<const fs::path> paths) {
  std::vector<FoundPicture> pictures;
  std::set<std::string> taken = {kManifestFile, kIndexFile};
  const auto add = [&](const fs::path& path, const fs::path& shown) {
    std::string name = safe_file_name(fs::path(shown).replace_extension().string());
    for (int attempt = 1; !taken.insert(in_lower_case(name)).second; ++attempt) {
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
    for (const fs::path& file : pictures_below(path)) add(file, file.lexically_relative(path));
  }
  return pictures;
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
