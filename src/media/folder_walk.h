#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cnnscope/note.h"

namespace cnnscope {

struct FolderListing {
  struct File {
    std::filesystem::path path;
    /// The name of the root's subfolder that it is in or below; empty in the root itself.
    std::string subfolder;
  };

  /// In order of path. What cannot be read or listed is here too, so that reading it tells why.
  std::vector<File> files;
  /// They count and name all that was skipped.
  std::vector<Note> notes;
};

/// The pictures in and below a folder or, with `or_arrays` where it has none, its .npy files. Links
/// are followed, as data sets are often put together from them. Throws if there is nothing.
FolderListing list_pictures(const std::filesystem::path& root, bool or_arrays);

std::string in_lower_case(std::string text);

}  // namespace cnnscope
