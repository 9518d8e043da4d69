#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "model/candidate_table.h"
#include "model/stated.h"

namespace cnnscope {

struct Detector;

enum class BoxForm {
  unknown,
  corners,
  centre_and_size,
  /// An offset from the anchor's cell and the logarithm of a size, both in cells.
  from_cell,
};

/// One row of the table of decoders.
struct DetectorFamily {
  std::string_view name;
  /// Fills in the levels, if the detector's tables are this family's.
  bool (*recognize)(Detector&, const Feed&);
  BoxForm form;
  /// The usual least score, and the overlap past which the weaker of two boxes is dropped.
  float threshold;
  float overlap;
  /// The input that it is trained on, where the family has one.
  std::string_view range = {};
  std::string_view fit = {};
  /// Blue comes first, and a letterbox is filled at its end.
  bool as_yolox = false;
};

/// Which columns of a model's outputs hold boxes, scores and classes.
struct Detector {
  struct Columns {
    int table = -1;
    int64_t first = 0;
    int64_t count = 0;
  };
  /// Candidates that share their rows. A score is its class's column times each of the `factors`,
  /// such as objectness. Without `classes`, it is of the class in `label`, or else of class 0.
  struct Level {
    Columns boxes = {};
    Columns classes = {};
    std::vector<Columns> factors = {};
    Columns label = {};

    bool has_scores() const { return classes.count > 0 || !factors.empty(); }
    /// The table whose rows are the candidates.
    int score_table() const { return classes.count > 0 ? classes.table : factors[0].table; }
  };

  const DetectorFamily* family = nullptr;
  std::vector<CandidateTable> tables;
  std::vector<Level> levels;
  /// How many classes a `label` chooses between, or 0 where that is not known.
  int64_t labelled_classes = 0;
};

/// Goes by the graph and the shapes. Where the task is given as boxes, any output with positions
/// may be a dense head.
std::shared_ptr<const Detector> find_detector(const Feed& feed);

/// What the model's family of detectors is fed, if it has one that is known.
std::optional<StatedInput> family_input(const Feed& feed);

}  // namespace cnnscope
