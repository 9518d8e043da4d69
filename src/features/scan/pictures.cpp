// Finds a data set's pictures and classes.
#include <algorithm>
#include <set>

#include "core/error.h"
#include "features/maps/folder.h"
#include "features/maps/pictures.h"
#include "features/scan/merge.h"
#include "features/scan/sources.h"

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

/// Follows links, as data sets are often put together from them, but enters no folder twice.
class PictureWalk {
 public:
  explicit PictureWalk(const fs::path& root) {
    std::error_code ignored;
    fs::path above = canonical(root, ignored);
    while (entered_.insert(above).second) above = above.parent_path();
    visit(root, "");
    // Links come last, so that a folder that is there in its own right keeps its name.
    while (!links_.empty()) {
      const LabelledFile link = std::move(links_.extract(links_.begin()).mapped());
      enter(link.path, link.label);
    }
  }

  std::vector<LabelledFile> files;
  int64_t others = 0;

 private:
  void enter(const fs::path& folder, const std::string& label) {
    std::error_code ignored;
    if (entered_.insert(canonical(folder, ignored)).second) {
      visit(folder, label);
    }
  }

  void visit(const fs::path& folder, const std::string& label) {
    std::error_code error;
    std::error_code ignored;
    const bool is_output = exists(folder / kScanFile, ignored);
    const bool has_maps = holds_maps(folder);
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
      const fs::path& path = entry->path();
      const std::string name = path.filename();
      if (name.starts_with('.') || is_scan_sheet(path) || (has_maps && written_by_us(path)))
        continue;
      if (!entry->is_directory(ignored)) {
        const bool is_wanted = is_meant_as_picture(path);
        if (is_wanted) files.push_back({path, label});
        others += is_wanted || is_output ? 0 : 1;
      } else if (entry->is_symlink(ignored)) {
        links_[path] = {path, label.empty() ? name : label};
      } else {
        enter(path, label.empty() ? name : label);
      }
    }
    if (error && label.empty()) fail("{}: cannot be listed: {}", folder.string(), error.message());
    // It will be listed as unreadable.
    if (error) files.push_back({folder, ""});
  }

  std::set<fs::path> entered_;
  std::map<std::string, LabelledFile> links_;
};

}  // namespace

DataSet pictures_in(const fs::path& folder) {
  std::error_code ignored;
  if (!is_directory(folder, ignored)) {
    fail("{}: {}. Name a folder of pictures", folder.string(),
         exists(folder, ignored) ? "this is not a folder" : "no such folder");
  }
  const fs::path root = absolute_name(folder);
  PictureWalk walk(root);
  if (walk.files.empty())
    fail("{}: this folder holds no pictures. Check the path", folder.string());
  DataSet data = make_data_set(std::move(walk.files), root);
  data.other_files = walk.others;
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
  data.pictures.resize(total * number / count);
  data.pictures.erase(data.pictures.begin(), data.pictures.begin() + total * (number - 1) / count);
  return data;
}

}  // namespace cnnscope
