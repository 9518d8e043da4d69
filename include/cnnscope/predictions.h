#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cnnscope/backdrop.h"
#include "cnnscope/note.h"

namespace cnnscope {

/// A file of class names, or the names in order. With an empty path the model's metadata is
/// searched, and failing that a classifier of 1,000 or 1,001 classes is given ImageNet's.
using LabelSource = std::variant<std::filesystem::path, std::vector<std::string>>;

/// The label, or else "class 7".
inline std::string class_name(int64_t index, const std::string& label) {
  return label.empty() ? "class " + std::to_string(index) : label;
}

struct Prediction {
  int64_t index = 0;
  /// The class's name, or empty.
  std::string label;
  double probability = 0;

  std::string name() const { return class_name(index, label); }
};

/// A classifier's likeliest classes, best first.
struct Predictions {
  std::string layer;
  /// The layer holds raw scores, and the probabilities are their softmax.
  bool from_logits = false;
  std::vector<Prediction> top;
  /// Says so, where the labels are only assumed.
  std::optional<Note> assumption = {};
  /// Nothing shows that the layer holds classes.
  bool guessed = false;
};

struct Detection {
  int64_t index = 0;
  std::string label;
  double score = 0;
  /// x0, y0, x1 and y1, in the pixels of the upright picture. A place has no size.
  std::array<double, 4> box = {};

  std::string name() const { return class_name(index, label); }
};

/// One class of a mask.
struct ClassArea {
  int64_t index = 0;
  std::string label;
  /// Of the part of the picture that the mask covers.
  double share = 0;

  std::string name() const { return class_name(index, label); }
};

struct OutputValues {
  std::string layer;
  /// In the model's own axis order, without the batch axis.
  Tensor values;
};

/// What a model says of one input. Lists that do not apply are empty, and the others best first.
struct Answer {
  /// One of task_names().
  std::string task;
  /// For each output that holds classes.
  std::vector<Predictions> classes = {};
  std::vector<Detection> boxes = {};
  /// In place of boxes, where a detector's cannot be decoded: where its scores are high.
  std::vector<Detection> places = {};
  bool has_undecoded_boxes = false;
  /// Each position's class, as (spatial..., 1).
  Tensor mask = {};
  MapPlacement mask_placement = {};
  std::vector<ClassArea> areas = {};
  /// (spatial..., channels) from 0 to 255, red first.
  Tensor picture = {};
  /// The outputs that are embeddings, pictures or plain values.
  std::vector<OutputValues> values = {};
  Backdrop backdrop = {};
  /// How the outputs were read.
  std::vector<Note> notes = {};
};

/// Class names in order, from a text file with one on each line, numbered or not, or from a list or
/// dictionary in JSON, Python or YAML.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace cnnscope
