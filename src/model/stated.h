#pragma once

#include <filesystem>
#include <map>

#include "cnnscope/note.h"
#include "cnnscope/preprocessing.h"
#include "graph/model_source.h"

// What a model's makers wrote down about its input: timm's config.json, transformers'
// preprocessor_config.json and config.json, and TensorFlow Lite's and Ultralytics' metadata.
namespace cnnscope {

struct StatedInput {
  /// The file's name, or "Ultralytics' metadata".
  std::string source;
  /// Its `size` is empty where the size is not stated, or follows the picture's shape.
  Fit fit;
  /// In that last case, the length of the short side, and the most for the long one.
  int64_t short_side = 0;
  int64_t long_side = 0;
  /// For pixels from 0 to 255. Empty where the range is not stated.
  std::vector<float> mean = {};
  std::vector<float> std = {};
  bool bgr = false;

  /// The size for a picture of this one. Empty where none is stated.
  Shape size_for(const Shape& picture) const;
  std::optional<Preprocessing> range(int64_t channels) const;
};

class Stated {
 public:
  /// A file is looked for in the model's metadata under its name, then in `folder`, and then in the
  /// folder above. `folder` is empty for a model that has none.
  Stated(const ModelInfo& info, const std::filesystem::path& folder);

  /// Null where nothing is stated that fits this input.
  const StatedInput* of(const InputSpec& input) const;

  /// The model's own, with the class names that config.json gives.
  std::map<std::string, std::string> metadata;
  /// Of files that were found and not used.
  std::vector<Note> notes;

 private:
  std::vector<StatedInput> inputs_;
};

}  // namespace cnnscope
