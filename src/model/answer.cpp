// Reads a model's outputs as its Head says.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/shape.h"
#include "core/text.h"
#include "model/detections.h"
#include "model/head.h"
#include "model/statistics.h"

namespace cnnscope {
namespace {

/// A guessed vector of classes is shown as plain values first, if it has at most this many.
constexpr int64_t kMostPlainValues = 32;

Tensor item_of(const Layout& layout, const Tensor& stored, int64_t item) {
  return batch_item(layout.arranged(stored), std::min(item, layout.batch - 1));
}

OutputValues plain_values(const Feed& feed, const Layer& layer, const Tensor& stored,
                          int64_t item) {
  // By its axes alone, so that every value is there, and in the model's own order.
  const Layout layout(feed.graph->shape(layer.view), layer.view.order, -1, feed.batch);
  return {layer.name, item_of(layout, stored, item).reshaped(layout.extents)};
}

/// A picture is on the scale of its input, or else on a usual one. Anything else fills the greys.
Tensor output_pixels(const Tensor& values, const Preprocessing& fed) {
  const auto [lowest, highest] = finite_range(values);
  const int64_t channels = values.shape().back();
  std::vector<Affine> scales(channels, Affine{255.0 / std::max(highest - lowest, 1e-30F)});
  for (Affine& scale : scales) scale.shift = -lowest * scale.scale;
  const auto adopt = [&, low = lowest, high = highest](const Affine& scale) {
    return scale(low) > -64 && scale(high) < 320 && scale(high) - scale(low) > 32;
  };
  for (const Affine usual : {Affine{1}, Affine{127.5, 127.5}, Affine{255}}) {
    if (adopt(usual)) scales.assign(channels, usual);
  }
  const bool is_alike = std::ssize(fed.mean) == channels;
  // Values from 0 to 1 are a sigmoid's, whatever went in.
  if (is_alike && (lowest < 0 || highest > 1)) {
    for (int64_t c = 0; c < channels && adopt({fed.std[0], fed.mean[0]}); ++c)
      scales[c] = {fed.std[c], fed.mean[c]};
  }
  const bool swaps = is_alike && fed.bgr;
  Tensor pixels(values.shape());
  for (int64_t i = 0; i < values.size(); ++i) {
    const int64_t c = i % channels;
    pixels.data()[swaps ? i + 2 - 2 * c : i] =
        static_cast<float>(std::clamp(scales[c](values.data()[i]), 0.0, 255.0));
  }
  return pixels;
}

/// Whether one sigmoid gives its input again, in all its shades, as a denoiser's does.
bool repeats_input(const Tensor& output, const Tensor& input) {
  if (output.shape() != input.shape()) return false;
  const auto count = static_cast<double>(output.size());
  std::array<double, 5> sums = {};
  double shades = 0;
  for (int64_t i = 0; i < output.size(); ++i) {
    const double x = input.data()[i];
    const double y = output.data()[i];
    sums = {sums[0] + x, sums[1] + y, sums[2] + x * x, sums[3] + y * y, sums[4] + x * y};
    shades += y > 0.1 && y < 0.9 ? 1 : 0;
  }
  const double correlation =
      (count * sums[4] - sums[0] * sums[1]) /
      std::sqrt((count * sums[2] - sums[0] * sums[0]) * (count * sums[3] - sums[1] * sums[1]));
  return correlation > 0.8 && shades > count / 4;
}

void read_mask(const Feed& feed, const Output& output, Tensor scores, Answer& answer) {
  MapPlacement& placement = answer.mask_placement;
  placement = output_placement(feed, feed.main_input(), output.layer->view);
  const bool is_placed = !placement.grid.empty();
  if (is_placed && placement.to_input[0].scale > 1.5) {
    // Scores are enlarged before they are compared, as the frameworks' own code does.
    const Shape& size = feed.main_input().layout.extents;
    scores = spread(scores, placement, size);
    placement = {size, std::vector<Affine>(size.size()), placement.seen};
  }
  const int64_t channels = scores.shape().back();
  Shape shape = scores.shape();
  shape.back() = 1;
  answer.mask = Tensor(shape);
  const FinalActivation& last = output.activation;
  const float even = last.kind == FinalActivation::Kind::none ? 0
                     : last.logarithmic                       ? std::log(0.5F)
                                                              : 0.5F;
  for (int64_t i = 0; i < answer.mask.size(); ++i) {
    const float* row = scores.data() + i * channels;
    const int64_t best = channels == 1 ? *row > even : std::max_element(row, row + channels) - row;
    answer.mask.data()[i] = static_cast<float>(best);
  }

  // A letterbox's padding is no part of the picture.
  const Backdrop& frame = answer.backdrop;
  Region inside{Shape(shape.size() - 1, 0), {shape.begin(), shape.end() - 1}};
  if (is_placed) {
    std::vector<Affine> to_cells = chained(placement.to_input, frame.to_picture);
    for (Affine& each : to_cells) each = each.inverse();
    inside = region_in({Shape(frame.size.size(), 0), frame.size}, to_cells, placement.grid);
    shape = placement.grid;
  } else {
    shape.pop_back();
  }
  std::vector<double> counts(output.classes());
  const Shape strides = strides_of(shape);
  const float* corner = answer.mask.data() + std::inner_product(strides.begin(), strides.end(),
                                                                inside.first.begin(), int64_t{0});
  const int64_t total = element_count(inside.size);
  for (int64_t i = 0; i < total; ++i)
    ++counts[static_cast<size_t>(corner[offset_of(i, inside.size, strides)])];
  for (const int64_t c :
       strongest_first(output.classes(), output.classes(), [&](int64_t i) { return counts[i]; })) {
    if (counts[c] > 0)
      answer.areas.push_back({c, output.labels.empty() ? "" : output.labels[c], counts[c] / total});
  }
}

/// Fills in the mask or the picture. Returns the task, which the values may correct.
Task read_main_output(const JobState& job, const Output& output, Task task, const Tensor& stored,
                      int64_t item, Answer& answer) {
  using enum FinalActivation::Kind;
  if (task == Task::embedding && output.is_guess)
    answer.notes.push_back(output.guess_note("reading it as an embedding"));
  if (task != Task::mask && task != Task::picture) return task;
  const InputFeed& input = job.feed.main_input();
  const Tensor values = item_of(output.layout, stored, item);
  if (task == Task::picture ||
      (output.is_guess && output.activation.kind == sigmoid &&
       repeats_input(values, item_of(input.layout, job.inputs[input.number], item)))) {
    answer.picture = output_pixels(values, input.preprocessing);
    return Task::picture;
  }
  read_mask(job.feed, output, values, answer);
  if (output.is_guess && output.activation.kind == none)
    answer.notes.push_back(output.guess_note("reading it as a mask"));
  return task;
}

}  // namespace

Note Output::guess_note(std::string_view reading) const {
  return {fmt::format("output: nothing shows what '{}' means, so {} is only a guess. If you know, "
                      "set {}",
                      layer->name, reading, option("task")),
          Note::Kind::guess};
}

std::map<ValueId, Tensor> Head::complete(const JobState& job,
                                         std::map<ValueId, Tensor> known) const {
  std::vector<ValueId> missing = wanted();
  std::erase_if(missing, [&](ValueId id) { return known.contains(id); });
  const std::vector<Tensor> computed = job.compute(missing);
  for (size_t i = 0; i < missing.size(); ++i) known[missing[i]] = computed[i];

  return known;
}

Answer Head::answer(const JobState& job, int64_t item, const std::map<ValueId, Tensor>& known,
                    std::optional<double> threshold) const {
  const Feed& feed = job.feed;
  Answer answer{"values"};
  const InputFeed* input = feed.inputs.empty() ? nullptr : &feed.main_input();
  if (input) answer.backdrop = backdrop_of(job, *input, item, false);
  if (detector) {
    std::vector<Tensor> tables;
    for (const ValueId id : wanted()) tables.push_back(known.at(id));
    const Detections found(job, *detector, tables, item, names_);
    answer.task = "boxes";
    answer.has_undecoded_boxes = !found.is_decoded();
    for (const auto& each : found.list(threshold))
      (found.is_decoded() ? answer.boxes : answer.places).push_back(each.detection);
    answer.notes = found.notes;
    return answer;
  }

  require_fit(names_, outputs);
  const Output* main = input ? main_output(*feed.graph, input->node) : nullptr;
  for (const Output& output : outputs) {
    const Tensor& stored = known.at(output.layer->view.value);
    if (stored.size() == 0) continue;
    Task task = output.task;
    if (const std::optional<Predictions> predictions = output.predict(stored, item)) {
      answer.classes.insert(&output == main ? answer.classes.begin() : answer.classes.end(),
                            *predictions);
      if (output.assumption) answer.notes.push_back(*output.assumption);
      if (predictions->guessed) answer.notes.push_back(output.guess_note("reading it as classes"));
      if (predictions->guessed && output.classes() <= kMostPlainValues) task = Task::values;
    } else if (task == Task::classes) {
      task = Task::values;
    }
    if (&output == main) {
      task = read_main_output(job, output, task, stored, item, answer);
      answer.task = task_names()[static_cast<size_t>(task)];
    }
    if (task != Task::classes && task != Task::mask)
      answer.values.push_back(plain_values(feed, *output.layer, stored, item));
  }
  return answer;
}

}  // namespace cnnscope
