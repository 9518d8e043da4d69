#include "features/maps/pictures.h"

#include <fmt/format.h>

#include <map>
#include <random>
#include <set>

#include "media/folder_walk.h"
#include "media/own_files.h"

namespace cnnscope {
namespace fs = std::filesystem;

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
