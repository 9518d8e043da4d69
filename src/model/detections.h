#pragma once

#include <optional>
#include <vector>

#include "model/backdrop.h"
#include "model/detector.h"
#include "model/labels.h"

namespace cnnscope {

/// Intersection over union.
double overlap_of(const std::array<double, 4>& a, const std::array<double, 4>& b);

/// What a detector found in one item of a job's batch. The detector must outlive it.
class Detections {
 public:
  /// `stored` has the values of each of the detector's tables.
  Detections(const JobState& job, const Detector& detector, std::span<const Tensor> stored,
             int64_t item, const ClassNames& names);

  struct Found {
    Detection detection;
    int level = 0;
    int64_t row = 0;
    /// The box's longer side, in the input's pixels, or a usual one where it is not decoded.
    double side = 0;
  };

  /// Best first, after non-maximum suppression. Without a threshold, the family's usual one.
  std::vector<Found> list(std::optional<double> threshold = {}) const;
  /// However low its score is: the best of this class, or of any, with its centre in this region of
  /// the picture, or anywhere.
  std::optional<Found> best(std::optional<int64_t> index, std::span<const float> region) const;
  /// The score here of what another run found: its anchor's, or as queries and the best few change
  /// their order, that of the best box of its class which overlaps it.
  double score_of(const Found& earlier) const;
  /// The table that holds a score, and the score's gradient by that table's stored values.
  std::pair<int, Tensor> seed_of(const Found& found) const;

  /// Otherwise each box is only its anchor's centre.
  bool is_decoded() const { return coding_.form != BoxForm::unknown; }
  double usual_threshold() const { return detector_.family->threshold; }
  int64_t classes() const { return classes_; }
  /// One for each class, or none.
  Labels labels;
  /// How the outputs were read, and whether the labels are only assumed.
  std::vector<Note> notes;

 private:
  struct BoxCoding {
    BoxForm form = BoxForm::unknown;
    bool y_first = false;
    /// From the model's numbers to the input's pixels, for y and x.
    std::array<double, 2> unit = {1, 1};
  };

  float* row_of(const Detector::Columns& columns, int64_t row) const;
  void make_probabilities(const Detector::Columns& columns, bool has_factors);
  void choose_coding(const JobState& job, int64_t item);
  void choose_labels(const ClassNames& names);
  /// x0, y0, x1 and y1 in the input's pixels.
  std::array<double, 4> box_at(const BoxCoding& coding, int level, int64_t row) const;
  /// A row's best class, or this one, with its score. That is NaN where the row cannot have the
  /// class.
  Detection detection_at(const Detector::Level& level, int64_t row,
                         std::optional<int64_t> index) const;
  /// Each row's best class, or this one, where it scores at least `least`. Best first.
  std::vector<Found> candidates(double least, std::optional<int64_t> index) const;

  const Detector& detector_;
  int64_t item_;
  Shape input_size_;
  Backdrop frame_;
  float overlap_;
  bool across_classes_ = false;
  /// Each table's (rows, columns), with probabilities in place of logits.
  mutable std::vector<Tensor> values_;
  BoxCoding coding_;
  int64_t classes_ = 1;
  /// The class that stands for no object, or -1.
  int64_t background_ = -1;
};

}  // namespace cnnscope
