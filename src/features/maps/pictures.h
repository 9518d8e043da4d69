#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "cnnscope/note.h"

namespace cnnscope {

struct FoundPicture {
  std::filesystem::path path;
  /// For its output folder: safe, and unlike any other's even where case is ignored.
  std::string name;
};

/// The files among `paths`, and the pictures in and below the folders among them, in order of name.
/// `notes` gets what was skipped.
std::vector<FoundPicture> find_pictures(std::span<const std::filesystem::path> paths,
                                        std::vector<Note>& notes);

/// Keeps `count` at random, in their order. The choice is the same on every machine.
void pick_pictures(std::vector<FoundPicture>& pictures, int64_t count, uint64_t seed);

}  // namespace cnnscope
