// A detector's scores and classes, and non-maximum suppression.
#include "model/detections.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "model/head.h"

namespace cnnscope {
namespace {

/// As in the detectors' own code, only this many candidates are compared, and this many kept.
constexpr size_t kMostCandidates = 30'000;
constexpr size_t kMostBoxes = 300;
/// Undecoded places that are nearer than this share of the picture count as one.
constexpr double kSamePlace = 0.08;

}  // namespace

double overlap_of(const std::array<double, 4>& a, const std::array<double, 4>& b) {
  const auto area = [](const std::array<double, 4>& box) {
    return std::max(box[2] - box[0], 0.0) * std::max(box[3] - box[1], 0.0);
  };
  const double shared = area(
      {std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return shared / (area(a) + area(b) - shared);
}

Detections::Detections(const JobState& job, const Detector& detector,
                       std::span<const Tensor> stored, int64_t item, const ClassNames& names)
    : detector_(detector),
      item_(item),
      input_size_(job.feed.main_input().layout.extents),
      frame_(frame_of(job, job.feed.main_input(), item)),
      overlap_(detector.family->overlap) {
  if (const auto& own = job.feed.graph->candidates) {
    overlap_ = own->overlap.value_or(overlap_);
    across_classes_ = own->across_classes;
  }
  for (size_t i = 0; i < stored.size(); ++i) {
    const Layout& layout = detector.tables[i].layout;
    const Tensor table = batch_item(layout.arranged(stored[i]), std::min(item, layout.batch - 1));
    values_.emplace_back(table.shape(), table.values());
  }
  for (const Detector::Level& level : detector.levels) {
    for (const Detector::Columns& factor : level.factors) make_probabilities(factor, true);
    if (level.classes.count > 0) make_probabilities(level.classes, !level.factors.empty());
    classes_ = std::max({classes_, level.classes.count, detector.labelled_classes});
  }
  choose_coding(job, item);
  notes.push_back({is_decoded() ? fmt::format("outputs: read as those of {}", detector.family->name)
                                : "outputs: a detector's, whose boxes are not decoded. Each score "
                                  "is given with the place that it is for"});
  choose_labels(names);
}

float* Detections::row_of(const Detector::Columns& columns, int64_t row) const {
  return values_[columns.table].data() + row * detector_.tables[columns.table].columns() +
         columns.first;
}

void Detections::make_probabilities(const Detector::Columns& columns, bool has_factors) {
  const CandidateTable& table = detector_.tables[columns.table];
  const ColumnSource& source = table.sources[columns.first];
  // Most candidates are nothing, so a class for that is the one that most of them choose.
  std::array<int64_t, 2> wins = {};
  bool are_logits = false;
  const bool may_choose =
      columns.count > 1 && !has_factors && source.activation != FinalActivation::Kind::sigmoid;
  for (int64_t row = 0; row < table.rows() && (may_choose || !source.is_probability()); ++row) {
    const float* scores = row_of(columns, row);
    const auto [lowest, highest] = std::minmax_element(scores, scores + columns.count);
    are_logits |= !source.is_probability() && (*lowest < 0 || *highest > 1);
    if (*highest > 0.5F && highest == scores) ++wins[0];
    if (*highest > 0.5F && highest == scores + columns.count - 1) ++wins[1];
  }
  if (may_choose && 2 * wins[1] > table.rows()) {
    background_ = columns.count - 1;
  } else if (may_choose && (source.is_probability() || 2 * wins[0] > table.rows())) {
    background_ = 0;
  }
  for (int64_t row = 0; are_logits && row < table.rows(); ++row) {
    const std::span scores(row_of(columns, row), columns.count);
    std::ranges::copy(probabilities_of(scores, may_choose && background_ >= 0), scores.begin());
  }
}

void Detections::choose_labels(const ClassNames& names) {
  // A list of names may have the background that the scores lack, or lack the one that they have.
  const auto fitted = [&](Labels list) {
    const int64_t spare = std::ssize(list) - classes_;
    if (spare == -1 && background_ >= 0) list.insert(list.begin() + background_, "background");
    if (spare == 1 && background_ < 0 && !detector_.levels[0].label.count) list.erase(list.begin());
    const bool counts_its_own =
        detector_.levels[0].label.count > 0 && !list.empty() && !names.names.empty();
    return std::ssize(list) == classes_ || counts_its_own ? list : Labels();
  };
  labels = fitted(names.names);
  if (names.are_given && labels.empty())
    names.fail_to_fit(fmt::format("the detector has {}", classes_));
  if (!labels.empty()) classes_ = std::ssize(labels);
  for (const int64_t count : {80, 91}) {
    const bool is_coco =
        classes_ == count || classes_ == 90 || (classes_ == count + 1 && background_ >= 0);
    if (!labels.empty() || !is_coco) continue;
    labels = fitted(assumed_names(Task::boxes, count).value_or(AssumedNames()).labels);
    if (labels.empty()) continue;
    notes.push_back({fmt::format("class names: COCO's are assumed, as the detector has {} classes. "
                                 "Give others with {}",
                                 classes_, option("labels")),
                     Note::Kind::guess});
  }
}

Detection Detections::detection_at(const Detector::Level& level, int64_t row,
                                   std::optional<int64_t> index) const {
  double score = 1;
  for (const Detector::Columns& factor : level.factors) score *= *row_of(factor, row);
  if (level.classes.count == 0) {
    const float label = level.label.count > 0 ? *row_of(level.label, row) : 0;
    const int64_t own = label >= 0 && label < 1e6F ? std::llround(label) : -1;
    return {own, {}, own >= 0 && own == index.value_or(own) ? score : NAN};
  }
  const float* scores = row_of(level.classes, row);
  const float* end = scores + level.classes.count - (background_ > 0 ? 1 : 0);
  const int64_t chosen =
      index ? *index : std::max_element(scores + (background_ == 0 ? 1 : 0), end) - scores;
  return {chosen, {}, chosen < level.classes.count ? score * scores[chosen] : NAN};
}

double Detections::score_of(const Found& earlier) const {
  const Detector::Level& level = detector_.levels[earlier.level];
  const Detection& wanted = earlier.detection;
  if (!is_decoded() || !detector_.tables[level.boxes.table].centres.empty())
    return detection_at(level, earlier.row, wanted.index).score;
  for (const Found& found : candidates(0, wanted.index)) {
    if (overlap_of(found.detection.box, wanted.box) > 0.5) return found.detection.score;
  }
  return 0;
}

std::vector<Detections::Found> Detections::candidates(double least,
                                                      std::optional<int64_t> index) const {
  std::vector<Found> all;
  for (int number = 0; number < std::ssize(detector_.levels); ++number) {
    const Detector::Level& level = detector_.levels[number];
    for (int64_t row = 0; row < detector_.tables[level.score_table()].rows(); ++row) {
      if (!level.factors.empty() && !(*row_of(level.factors[0], row) >= least)) continue;
      const Detection detection = detection_at(level, row, index);
      if (detection.score >= least) all.push_back({detection, number, row});
    }
  }
  std::ranges::stable_sort(all, std::greater(), [](const Found& x) { return x.detection.score; });
  all.resize(std::min(all.size(), kMostCandidates));
  for (Found& found : all) {
    Detection& detection = found.detection;
    if (detection.index < std::ssize(labels)) detection.label = labels[detection.index];
    const std::array<double, 4> box = box_at(coding_, found.level, found.row);
    found.side = is_decoded() ? std::max(box[2] - box[0], box[3] - box[1])
                              : std::ranges::max(input_size_) / 3.0;
    for (size_t i = 0; i < 4; ++i) {
      const size_t axis = 1 - i % 2;
      detection.box[i] = std::clamp(frame_.to_picture[axis](box[i]), 0.0, 1.0 * frame_.size[axis]);
    }
  }
  // What lies wholly in a letterbox's padding is not in the picture.
  std::erase_if(all, [&](const Found& found) {
    const std::array<double, 4>& box = found.detection.box;
    return is_decoded() ? !(box[2] > box[0] && box[3] > box[1]) : std::isnan(box[0] + box[1]);
  });
  return all;
}

std::vector<Detections::Found> Detections::list(std::optional<double> threshold) const {
  const double near = kSamePlace * std::ranges::max(frame_.size);
  std::vector<Found> kept;
  for (const Found& found : candidates(threshold.value_or(usual_threshold()), {})) {
    const Detection& a = found.detection;
    const auto hides = [&](const Found& better) {
      const Detection& b = better.detection;
      // Quantised scores often tie, and then neither class is the better one.
      if (a.index != b.index && !(across_classes_ && b.score > a.score)) return false;
      return is_decoded() ? overlap_of(a.box, b.box) > overlap_
                          : std::hypot(a.box[0] - b.box[0], a.box[1] - b.box[1]) < near;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(found);
    if (kept.size() == kMostBoxes) break;
  }
  return kept;
}

std::optional<Detections::Found> Detections::best(std::optional<int64_t> index,
                                                  std::span<const float> region) const {
  for (const Found& found : candidates(0, index)) {
    const auto lies_in = [&](size_t i) {
      const double centre = (found.detection.box[i] + found.detection.box[i + 2]) / 2;
      return centre >= region[i] && centre <= region[i + 2];
    };
    if (region.empty() || (lies_in(0) && lies_in(1))) return found;
  }
  return {};
}

std::pair<int, Tensor> Detections::seed_of(const Found& found) const {
  const Detector::Level& level = detector_.levels[found.level];
  std::vector<Detector::Columns> terms = level.factors;
  if (level.classes.count > 0)
    terms.push_back({level.classes.table, level.classes.first + found.detection.index, 1});
  // Of factors in separate outputs, the one that is lowest elsewhere tells an object from nothing.
  const auto total = [&](const Detector::Columns& term) {
    double sum = 0;
    for (int64_t row = 0; row < detector_.tables[term.table].rows(); ++row)
      sum += *row_of(term, row);
    return sum;
  };
  const int table = std::ranges::min(terms, {}, total).table;
  const Layout& layout = detector_.tables[table].layout;
  Tensor seed = Tensor::filled(layout.shape(), 0);
  float* row = seed.data() +
               (std::min(item_, layout.batch - 1) * layout.positions + found.row) * layout.channels;
  for (const Detector::Columns& term : terms) {
    if (term.table != table) continue;
    row[term.first] = 1;
    for (const Detector::Columns& other : terms)
      row[term.first] *= &other == &term ? 1 : *row_of(other, found.row);
  }
  return {table, layout.stored(seed)};
}

}  // namespace cnnscope
