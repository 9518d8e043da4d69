#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/model.h"
#include "cnnscope/predictions.h"

namespace cnnscope {

using Labels = std::vector<std::string>;

/// The names that the user gave or, without those, that a model's metadata has. They may be none.
struct ClassNames {
  ClassNames() = default;
  ClassNames(const Model& model, const LabelSource& source);

  /// For given names that fit nothing. `counts` says how many classes the model has.
  [[noreturn]] void fail_to_fit(std::string_view counts) const;

  Labels names;
  bool are_given = false;
  /// Empty unless they were given in a file.
  std::filesystem::path file;
};

/// One name for each class, allowing for the background class that some ImageNet models and lists
/// have in front. Nothing where the numbers differ otherwise.
std::optional<Labels> labels_for(Labels labels, int64_t classes);

enum class Task;
struct AssumedNames {
  std::string_view data_set;
  Labels labels;
};
/// ImageNet's for a classifier of 1,000 or 1,001 classes, and COCO's for a detector of 80 or 91.
std::optional<AssumedNames> assumed_names(Task task, int64_t classes);

/// The one class that has this label, or this among its label's comma-separated synonyms. Throws
/// UsageError otherwise.
int64_t class_named(const Labels& labels, std::string_view name);

}  // namespace cnnscope
