#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cnnscope/error.h"
#include "cnnscope/model.h"

namespace cnnscope {

struct FoundPicture {
  /// The error's message, starting with this picture's path.
  std::string failure(const Error& error) const;

  std::filesystem::path path;
  /// For its output folder: safe, and unlike any other's even where case is ignored.
  std::string name;
};

/// Inputs that stand for several runs of a model: a folder, or several files for its one input.
struct InputSeries {
  /// Nothing where they are the inputs of one run, unless `even_for_one`.
  static std::optional<InputSeries> of(const Model& model, std::span<const Input> inputs,
                                       const RunOptions& options, bool even_for_one = false);

  std::vector<Input> inputs_with(const FoundPicture& picture) const;
  /// A picture that cannot be used gives no job, and a `failure` that names it and says why.
  std::optional<Job> prepare(const Model& model, const FoundPicture& picture,
                             std::string& failure) const;

  /// The files that were named, and the pictures in and below the folders, in order of name.
  std::vector<FoundPicture> pictures;
  /// Of the files that were skipped.
  std::vector<Note> notes;
  /// With one choice of depth for them all.
  RunOptions options;
  /// Each picture in turn is inputs[varying].
  std::vector<Input> inputs;
  size_t varying = 0;
};

/// Null for an input in memory.
inline const std::filesystem::path* path_of(const Input& input) {
  return std::get_if<std::filesystem::path>(&input.source);
}

/// Keeps `count` at random, in their order. The choice is the same on every machine.
void pick_pictures(std::vector<FoundPicture>& pictures, int64_t count, uint64_t seed);

}  // namespace cnnscope
