#pragma once

#include <map>
#include <optional>
#include <set>

#include "core/files.h"
#include "core/folder_lock.h"
#include "media/own_files.h"

namespace cnnscope {

/// A folder that receives one command's files, together or not at all. It replaces and removes only
/// what that command wrote earlier, and never an input. Two runs into one folder take turns.
class OutputFolder {
 public:
  using Inputs = std::set<FileIdentity>;

  /// Creates the folder, and throws as `check` does. The last of `names` is put in place last.
  OutputFolder(std::filesystem::path path, Writer writer, std::vector<std::string> names,
               const Inputs& inputs);
  /// Removes the folders that it created, if they are empty.
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  /// Throws UsageError if something that must not be replaced has one of these names.
  static void check(const std::filesystem::path& path, Writer writer,
                    std::span<const std::string> names, const Inputs& inputs);

  /// `produce` gets a function that takes the file in pieces. Several threads may write at once.
  template <class Produce>
  void write(const std::string& name, const Produce& produce) {
    OutputFile& file = *(files_.at(name) = std::make_unique<OutputFile>(path_ / name));
    produce([&](std::string_view piece) { file.write(piece); });
    file.close();
  }
  void write(const std::string& name, const std::string& contents) {
    write(name, [&](const auto& sink) { sink(contents); });
  }

  /// Puts the files in place, and removes what the earlier run listed, but for `kept` subfolders.
  void commit(const std::set<std::string>& kept = {});

 private:
  void remove_listed(const std::filesystem::path& folder, const std::set<std::string>& kept) const;

  std::filesystem::path path_;
  Writer writer_;
  std::vector<std::string> names_;
  const Inputs& inputs_;
  std::vector<std::filesystem::path> created_;
  std::optional<FolderLock> lock_;
  std::map<std::string, std::unique_ptr<OutputFile>> files_;
};

}  // namespace cnnscope
