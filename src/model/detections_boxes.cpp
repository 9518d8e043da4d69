// From a detector's four numbers to a box in the input's pixels.
#include <algorithm>
#include <cmath>

#include "model/companions.h"
#include "model/detections.h"

namespace cnnscope {
namespace {

/// The median of measure(row) over a sample of the rows. NaN counts as highest.
template <class Measure>
double median_over(int64_t rows, const Measure& measure) {
  std::vector<double> all;
  for (int64_t row = 0; row < rows; row += 1 + rows / 250) {
    const double value = measure(row);
    all.push_back(std::isnan(value) ? INFINITY : value);
  }
  const auto middle = all.begin() + std::ssize(all) / 2;
  std::ranges::nth_element(all, middle);
  return *middle;
}

/// An anchor's cell in its level, for x and y, and the level's stride. Levels follow one another,
/// and each runs row by row.
std::array<double, 3> cell_of(std::span<const std::array<float, 2>> centres, int64_t row) {
  int64_t first = row;
  while (first > 0 && centres[first - 1] < centres[first]) --first;
  const int64_t second = std::min(first + 1, std::ssize(centres) - 1);
  const double stride = std::round(centres[second][1] - centres[first][1]);
  return {std::round((centres[row][1] - centres[first][1]) / stride),
          std::round((centres[row][0] - centres[first][0]) / stride), stride};
}

}  // namespace

std::array<double, 4> Detections::box_at(const BoxCoding& coding, int level, int64_t row) const {
  const Detector::Level& columns = detector_.levels[level];
  if (coding.form == BoxForm::unknown) {
    const auto& centres = detector_.tables[columns.score_table()].centres;
    const auto [y, x] = centres.empty() ? std::array{NAN, NAN} : centres[row];
    return {x, y, x, y};
  }
  const float* values = row_of(columns.boxes, row);
  std::array<double, 4> box = {};
  for (size_t i = 0; i < 4; ++i)
    box[i] = values[coding.y_first ? i ^ 1U : i] * coding.unit[1 - i % 2];
  if (coding.form == BoxForm::from_cell) {
    const auto [x, y, stride] = cell_of(detector_.tables[columns.boxes.table].centres, row);
    box = {(box[0] + x) * stride, (box[1] + y) * stride, std::exp(box[2]) * stride,
           std::exp(box[3]) * stride};
  }
  if (coding.form == BoxForm::corners) return box;
  return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
}

/// Exports of one family differ in their unit, their order and even their form. Most boxes lie
/// around their own anchors, which tells the coding where there are any.
void Detections::choose_coding(const JobState& job, int64_t item) {
  coding_.form = detector_.family->form;
  if (coding_.form == BoxForm::unknown || coding_.form == BoxForm::from_cell) return;
  const Detector::Columns& columns = detector_.levels[0].boxes;
  const CandidateTable& table = detector_.tables[columns.table];
  const std::array whole = {1.0 * input_size_[0], 1.0 * input_size_[1]};
  const double side = std::ranges::max(whole);
  const auto distance = [&](const BoxCoding& coding, int64_t row, std::array<float, 2> from) {
    const std::array<double, 4> box = box_at(coding, 0, row);
    return std::hypot((box[1] + box[3]) / 2 - from[0], (box[0] + box[2]) / 2 - from[1]);
  };

  const auto largest = [&](int64_t row) {
    return std::ranges::max(std::span(row_of(columns, row), 4));
  };
  if (median_over(table.rows(), largest) < 1.5) coding_.unit = whole;
  for (const InputFeed& input : job.feed.inputs) {
    if (!is_picture_size(job.feed.network().info().inputs[input.number])) continue;
    const Tensor& sizes = job.inputs[input.number];
    const float* size = sizes.data() + std::min(2 * item, sizes.size() - 2);
    coding_.unit = {whole[0] / size[1], whole[1] / size[0]};
  }
  // TensorFlow's suppression takes y first, and PyTorch's x.
  coding_.y_first = job.feed.graph->candidates && job.feed.main_input().layout.channel_axis == 3;

  double least = side / 10;
  const BoxCoding usual = coding_;
  for (int choice = 0; choice < 4 && !table.centres.empty(); ++choice) {
    // A first corner is near its anchor too, so what fits as corners is not tried as a centre.
    if (choice == 2 && least < side / 10) break;
    const BoxCoding other{choice < 2 ? BoxForm::corners : BoxForm::centre_and_size, choice % 2 == 1,
                          usual.unit};
    const double off = median_over(
        table.rows(), [&](int64_t row) { return distance(other, row, table.centres[row]); });
    if (off >= least) continue;
    least = off;
    coding_ = other;
  }

  const std::array middle = {static_cast<float>(whole[0] / 2), static_cast<float>(whole[1] / 2)};
  const auto is_sound = [&](int64_t row) {
    const std::array<double, 4> box = box_at(coding_, 0, row);
    return box[2] >= box[0] && box[3] >= box[1] && distance(coding_, row, middle) < side;
  };
  int64_t sound = 0;
  for (int64_t row = 0; row < table.rows(); ++row) sound += is_sound(row) ? 1 : 0;
  if (sound < table.rows() * 3 / 4) coding_.form = BoxForm::unknown;
}

}  // namespace cnnscope
