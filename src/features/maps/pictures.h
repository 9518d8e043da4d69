#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace cnnscope {

struct FoundPicture {
  std::filesystem::path path;
  /// For its output folder: safe, and unlike any other's even where case is ignored.
  std::string name;
};

/// A file that is named as a picture but is damaged or empty should be reported, not passed over.
bool is_meant_as_picture(const std::filesystem::path& file);

/// The files among `paths`, and the pictures in and below the folders among them, in order of name.
/// A folder with no pictures gives its .npy files. Hidden files, and the output of `maps`, are
/// passed over.
std::vector<FoundPicture> find_pictures(std::span<const std::filesystem::path> paths);

/// Keeps `count` at random, in their order. The choice is the same on every machine.
void pick_pictures(std::vector<FoundPicture>& pictures, int64_t count, uint64_t seed);

}  // namespace cnnscope
