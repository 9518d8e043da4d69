// Finds a data set's pictures and classes.
#include <algorithm>

#include "cnnscope/scan.h"
#include "core/error.h"
#include "features/scan/merge.h"
#include "media/folder_walk.h"

namespace cnnscope {
namespace {

namespace fs = std::filesystem;

/// Links stay as they are, since another machine may resolve them otherwise, unless ".." follows.
fs::path absolute_name(const fs::path& path) {
  std::error_code ignored;
  const fs::path whole = absolute(path, ignored);
  const bool climbs = std::find(whole.begin(), whole.end(), "..") != whole.end();
  const fs::path normal = (climbs ? weakly_canonical(whole, ignored) : whole).lexically_normal();
  return "/" / normal.relative_path();
}

}  // namespace

DataSet pictures_in(const fs::path& folder) {
  std::error_code ignored;
  if (!is_directory(folder, ignored)) {
    fail("{}: {}. Name a folder of pictures", folder.string(),
         exists(folder, ignored) ? "this is not a folder" : "no such folder");
  }
  const fs::path root = absolute_name(folder);
  FolderListing listing = list_pictures(root, false);
  std::vector<LabelledFile> files;
  files.reserve(listing.files.size());
  for (const auto& [path, subfolder] : listing.files) files.push_back({path, subfolder});
  DataSet data = make_data_set(std::move(files), root);
  data.notes = std::move(listing.notes);
  return data;
}

DataSet pictures_at(std::span<const fs::path> files, std::span<const std::string> classes) {
  if (!classes.empty() && classes.size() != files.size()) {
    fail<UsageError>("{} classes were given for {} pictures. Give one for each", classes.size(),
                     files.size());
  }
  std::vector<LabelledFile> labelled;
  labelled.reserve(files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    const fs::path path = absolute_name(files[i]);
    if (!path.has_filename()) fail<UsageError>("'{}' is not the name of a file", files[i].string());
    labelled.push_back(
        {path, classes.empty() ? path.parent_path().filename().string() : classes[i]});
  }
  return make_data_set(std::move(labelled));
}

DataSet part_of(DataSet data, int64_t number, int64_t count) {
  const int64_t total = std::ssize(data.pictures);
  if (number < 1 || number > count || count > total) {
    fail<UsageError>("there is no part {} of {} in {} pictures. Parts count from 1", number, count,
                     total);
  }
  for (int64_t i = 0; i < total; ++i) {
    if (i < total * (number - 1) / count || i >= total * number / count)
      data.other_parts.push_back(data.pictures[i].name);
  }
  data.pictures.resize(total * number / count);
  data.pictures.erase(data.pictures.begin(), data.pictures.begin() + total * (number - 1) / count);
  return data;
}

}  // namespace cnnscope
