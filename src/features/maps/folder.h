#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.h"

namespace cnnscope {

inline constexpr const char* kManifestFile = "manifest.json";
inline constexpr const char* kIndexFile = "index.html";
/// How those two files begin, which marks them as ours.
inline constexpr std::string_view kManifestStart = "{\n  \"generator\": \"cnnscope\"";
inline constexpr std::string_view kIndexStart =
    "<!doctype html><meta name=generator content=cnnscope>";

/// `name` as one harmless part of a path.
std::string safe_file_name(std::string_view name);
/// Whether it bears the mark of one of `maps`'s files.
bool written_by_us(const std::filesystem::path& file);
/// Whether `maps` has written into this folder.
bool holds_maps(const std::filesystem::path& folder);

/// A folder that receives a set of files together or not at all. Only files that this program
/// wrote, and that are not among `inputs`, are ever replaced or removed.
class MapsFolder {
 public:
  /// Creates the folder. Throws if anything else has one of `names`, or the manifest's or index's.
  MapsFolder(std::filesystem::path path, std::vector<std::string> names,
             const std::set<std::filesystem::path>& inputs);
  /// Removes the folders that it created, if they are empty.
  ~MapsFolder();
  MapsFolder(const MapsFolder&) = delete;
  MapsFolder& operator=(const MapsFolder&) = delete;

  /// Several threads may open different files at once.
  OutputFile& open(const std::string& name);
  /// Puts the opened files in place, and removes what the last manifest listed, but for `kept`
  /// subfolders.
  void commit(const std::set<std::string>& kept = {});

 private:
  bool is_input(const std::filesystem::path& file) const;
  void remove_listed(const std::filesystem::path& folder, const std::set<std::string>& kept) const;

  std::filesystem::path path_;
  /// Canonical paths.
  const std::set<std::filesystem::path>& inputs_;
  std::vector<std::filesystem::path> created_;
  std::map<std::string, std::unique_ptr<OutputFile>> files_;
};

}  // namespace cnnscope
