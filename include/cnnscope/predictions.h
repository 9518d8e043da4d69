#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cnnscope/note.h"

namespace cnnscope {

/// A file of class names, or the names in order. With an empty path the model's metadata is
/// searched, and failing that a classifier of 1,000 or 1,001 classes is given ImageNet's.
using LabelSource = std::variant<std::filesystem::path, std::vector<std::string>>;

struct Prediction {
  int64_t index = 0;
  /// The class's name, or empty.
  std::string label;
  double probability = 0;

  /// The label, or else "class 7".
  std::string name() const { return label.empty() ? "class " + std::to_string(index) : label; }
};

/// A classifier's likeliest classes, best first.
struct Predictions {
  std::string layer;
  /// The layer holds raw scores, and the probabilities are their softmax.
  bool from_logits = false;
  std::vector<Prediction> top;
  /// Says so, where the labels are only assumed.
  std::optional<Note> assumption = {};
};

/// Class names in order, from a text file with one on each line, numbered or not, or from a list or
/// dictionary in JSON, Python or YAML.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace cnnscope
