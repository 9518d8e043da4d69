#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "cnnscope/model.h"
#include "cnnscope/predictions.h"
#include "model/labels.h"

namespace cnnscope {

/// The outputs of a job that may hold a score for each class, and the classes' names.
class ClassOutputs {
 public:
  ClassOutputs() = default;
  /// `labels` came from `labels_file`, and must then fit an output, or else from the metadata.
  ClassOutputs(const Job& job, const Labels& labels, const std::filesystem::path& labels_file);

  std::vector<int> layers() const;
  /// Nothing for any other layer, or where the values do not read as a classifier's.
  std::optional<Predictions> predict(const LayerValues& layer, int64_t item) const;

 private:
  struct Output {
    int64_t size = 0;
    /// A regressor's, such as coordinates.
    bool holds_quantities = false;
    bool sigmoid = false;
    /// Whether values that are not probabilities may be taken for logits.
    bool may_be_logits = false;
    Labels labels;
  };
  std::map<int, Output> outputs_;
};

}  // namespace cnnscope
