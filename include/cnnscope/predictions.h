#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace cnnscope {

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
};

/// Class names in order, from a text file with one on each line, numbered or not, or from a JSON or
/// Python list or dictionary.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace cnnscope
