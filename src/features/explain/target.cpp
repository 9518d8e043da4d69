#include "features/explain/target.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>
#include <iterator>
#include <tuple>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "model/backdrop.h"
#include "model/detections.h"

namespace cnnscope {
namespace {

/// One item's scores, as (positions, channels).
struct ScoreTable {
  const Layout& layout;
  const float* values;

  /// A single sigmoid stands for two classes.
  int64_t classes() const { return std::max<int64_t>(layout.channels, 2); }
  int64_t winner(int64_t position) const {
    const float* row = values + position * layout.channels;
    if (layout.channels == 1) return *row > 0 ? 1 : 0;
    return std::max_element(row, row + layout.channels) - row;
  }

  /// The class with the largest region, apart from the background: the one that rules the border.
  int64_t foreground() const {
    std::vector<int64_t> areas(classes());
    std::vector<int64_t> borders(classes());
    for (int64_t position = 0; position < layout.positions; ++position) {
      ++areas[winner(position)];
      const Shape at = layout.position(position);
      for (size_t axis = 0; axis < at.size(); ++axis) {
        if (at[axis] == 0 || at[axis] == layout.extents[axis] - 1) ++borders[winner(position)];
      }
    }
    const int64_t background =
        layout.channels == 1 ? 0 : std::ranges::max_element(borders) - borders.begin();
    areas[background] = 0;
    const auto largest = std::ranges::max_element(areas);
    return *largest > 0 ? largest - areas.begin() : background;
  }
};

/// The positions of an output that the user chose: all where it is empty.
struct Part {
  std::vector<int64_t> positions;
  std::string words;
  std::optional<Detection> mark;
};

Part chosen_part(const ExplainContext& context, const Output& scores,
                 const ExplainOptions& options) {
  const Layout& layout = scores.layout;
  if (options.at.empty() && options.region.empty()) return {};
  const MapPlacement placement = output_placement(context.feed, context.input, scores.layer->view);
  if (!options.at.empty()) {
    const int64_t position = layout.position_number(options.at[0]);
    return {{position},
            layout.positions > 1 ? " at " + to_string(options.at[0]) : "",
            place_in_picture(context, placement.grid, placement.to_input, position)};
  }
  if (placement.grid.size() != 2) {
    fail<UsageError>("it is not a map of the picture, so it has no regions. Leave out {}",
                     option("region"));
  }
  const std::vector<float>& region = options.region;
  const std::vector<Affine> to_picture =
      chained(placement.to_input, frame_of(context.job, context.input, 0).to_picture);
  // The cells whose centres it holds, or else the one that holds its own.
  const auto cells = [&](size_t axis) {
    const Affine to_cells = to_picture[axis].inverse();
    const double low = to_cells(region[1 - axis]);
    const double high = to_cells(region[3 - axis]);
    const auto whole = [](double x) { return std::llround(std::clamp(x, -1e9, 1e9)); };
    const Interval held{whole(std::ceil(low - 0.5)), whole(std::floor(high - 0.5))};
    const int64_t middle = whole(std::floor((low + high) / 2));
    return (held.empty() ? Interval{middle, middle} : held).clipped(placement.grid[axis]);
  };
  Part part{.words = fmt::format(" in the region {:g}", fmt::join(region, ", ")),
            .mark = Detection{.box = {region[0], region[1], region[2], region[3]}}};
  const Interval across = cells(1);
  for (int64_t y = cells(0).first; y <= cells(0).last; ++y) {
    for (int64_t x = across.first; x <= across.last; ++x)
      part.positions.push_back(y * placement.grid[1] + x);
  }
  if (part.positions.empty())
    fail<UsageError>(
        "the region lies outside what the model sees of the picture. It is X0,Y0,X1,Y1 in pixels");
  return part;
}

/// Seeds one item of a classifier or a segmenter.
Target seed_class(const ScoreTable& table, const Output& scores, std::optional<int64_t> asked,
                  const Part& part, float* seed) {
  const Layout& layout = table.layout;
  std::vector<int64_t> within = part.positions;
  std::vector<int64_t> wins(table.classes());
  for (const int64_t p : within) ++wins[table.winner(p)];
  for (int64_t p = 0; part.positions.empty() && p < layout.positions; ++p) within.push_back(p);
  const int64_t chosen = asked                    ? *asked
                         : layout.positions == 1  ? table.winner(0)
                         : part.positions.empty() ? table.foreground()
                                                  : std::ranges::max_element(wins) - wins.begin();
  std::vector<int64_t> region;
  std::ranges::copy_if(within, std::back_inserter(region),
                       [&](int64_t p) { return table.winner(p) == chosen; });

  const std::string label = scores.labels.empty() ? "" : scores.labels[chosen];
  std::string words =
      fmt::format("class {}{}{}", chosen, label.empty() ? "" : " (" + label + ")", part.words);
  if (within.size() == 1) {
    if (!asked) words += layout.channels == 1 ? ", the predicted class" : ", the top class";
  } else if (region.empty()) {
    words += part.positions.empty() ? " everywhere, as it wins nowhere" : ", where it wins nowhere";
  } else if (part.positions.empty()) {
    words += fmt::format(" over its region, {:.3g}% of the positions",
                         100.0 * std::ssize(region) / layout.positions);
  }
  const bool two_sided = layout.channels == 1;
  for (const int64_t p : region.empty() ? within : region) {
    seed[p * layout.channels + (two_sided ? 0 : chosen)] = two_sided && chosen == 0 ? -1 : 1;
  }

  Target target{{}, chosen, words, class_name(chosen, label)};
  const std::span row(table.values + within[0] * layout.channels, layout.channels);
  bool are_logits = false;
  const std::vector<double> chances = scores.probabilities(row, true, &are_logits);
  if (scores.is_guess && are_logits && scores.activation.kind == FinalActivation::Kind::none) {
    if (layout.positions == 1)
      target.headline = fmt::format("output {}, {:.4g}", chosen, row[two_sided ? 0 : chosen]);
    target.notes.push_back(scores.guess_note(layout.positions == 1 ? "reading it as classes"
                                                                   : "reading it as a mask"));
  } else if (within.size() == 1 && !chances.empty()) {
    target.confidence = chances[chosen];
    target.headline += fmt::format(", {:.1f}%", 100 * chances[chosen]);
  }
  return target;
}

/// Seeds one item of a regressor.
Target seed_output(const Layout& layout, std::optional<int64_t> channel, const Part& part,
                   float* seed) {
  const int64_t count = part.positions.empty() ? layout.positions : std::ssize(part.positions);
  for (int64_t i = 0; i < count; ++i) {
    float* row = seed + (part.positions.empty() ? i : part.positions[i]) * layout.channels;
    std::fill_n(row + channel.value_or(0), channel ? 1 : layout.channels, 1.F);
  }
  const std::string what = channel ? fmt::format("output channel {}", *channel) : "the output";
  return {{}, {}, what + part.words + (count > 1 ? ", summed" : ""), what};
}

/// For each item, the sum of the seeded scores, or the mean probability of their classes.
std::vector<double> seeded_sums(const Output& output, const Tensor& scores, const Tensor& seed,
                                bool as_probability) {
  const int64_t channels = output.layout.channels;
  std::vector<double> sums;
  for (int64_t item = 0; item < output.layout.batch; ++item) {
    const Tensor own = batch_item(scores, item);
    const Tensor weights = batch_item(seed, item);
    double sum = 0;
    double count = 0;
    for (int64_t i = 0; i < weights.size(); ++i) {
      const float weight = weights.data()[i];
      if (weight == 0) continue;
      ++count;
      if (!as_probability || !output.has_classes()) {
        sum += static_cast<double>(weight) * own.data()[i];
        continue;
      }
      const auto chances =
          output.probabilities(own.values().subspan(i - i % channels, channels), true);
      sum += chances.empty() ? NAN : chances[channels == 1 ? weight > 0 : i % channels];
    }
    sums.push_back(as_probability ? sum / count : sum);
  }
  return sums;
}

std::optional<int64_t> asked_class(const ExplainOptions& options, const Labels& labels,
                                   int64_t classes) {
  const std::optional<int64_t> index =
      options.class_name ? class_named(labels, *options.class_name) : options.class_index;
  if (index && (*index < 0 || *index >= classes))
    fail<UsageError>("there is no class {}. Choose one from 0 to {}", *index, classes - 1);
  return index;
}

Output chosen_output(const ExplainContext& context, const Head& head, const ClassNames& names) {
  if (const Output* main = head.main_output(context.graph, context.input.node)) return *main;
  const std::vector<bool> depends = dependents_of(context.graph, context.input.node);
  for (auto layer = context.graph.layers.rbegin(); layer != context.graph.layers.rend(); ++layer) {
    if (depends[layer->view.value]) return {context.feed, *layer, names};
  }
  fail("no layer that can be computed depends on the input");
}

}  // namespace

Scores::Scores(const ExplainContext& context, const ExplainOptions& options)
    : context_(context), options_(options) {
  const ClassNames names(context.feed.model, options.labels);
  if (!options.scores.empty()) {
    output.emplace(context.feed, context.feed.layer(options.scores), names);
    within(context.feed.name(), [&] { context.check_reaches(*output->layer); });
  } else if (const Head head(context.feed, names); head.detector) {
    choose_detection(head.detector, names);
    return;
  } else {
    output = within(context.feed.name(), [&] { return chosen_output(context, head, names); });
  }
  require_fit(names, {&*output, 1});
  if (options.box || options.threshold) {
    fail<UsageError>("{}: '{}' holds no boxes. Leave out {}", context.feed.name(),
                     output->layer->name, option(options.box ? "box" : "threshold"));
  }
  name = output->layer->name;
  if (options.like) output->task = Task::embedding;
  if (output->task == Task::embedding) output->activation = {.logits = output->layer->view.value};
  value = output->activation.logits;
  tail = output->activation.moves;
  wanted = {value};
  const bool is_pooled = output->task == Task::embedding && !options.class_index &&
                         options.at.empty() && options.region.empty();
  if (output->task == Task::embedding && !is_pooled) output->task = Task::values;
  reads = is_pooled ? support_of(pooling_weights(context.feed, *output))
                    : whole_box(context.graph[value].shape);
}

void Scores::choose_detection(const std::shared_ptr<const Detector>& found_by,
                              const ClassNames& names) {
  const Detector& detector = *found_by;
  const auto refuse = [&](const std::string& why) {
    fail<UsageError>("{}: {}", context_.feed.name(), why);
  };
  if (options_.like)
    refuse("it finds boxes, and has no embedding. Name one with " + option("scores"));
  if (!options_.at.empty() && !is_one_of(options_.method, "attention rollout field"))
    refuse(fmt::format("a detection is chosen by {}, {} or its class. Leave out {}", option("box"),
                       option("region"), option("at")));
  for (const CandidateTable& table : detector.tables) wanted.push_back(table.view.value);
  const std::vector<Tensor> stored = context_.job.compute(wanted);

  // A later item whose box is missing, or in another output than the first's, gets no seed.
  int table = -1;
  std::vector<std::optional<Detections::Found>> targets;
  for (int64_t item = 0; item < context_.feed.batch; ++item) {
    const Detections found(context_.job, detector, stored, item, names);
    const std::optional<int64_t> index = within(
        context_.feed.name(), [&] { return asked_class(options_, found.labels, found.classes()); });
    const std::vector<Detections::Found> listed = found.list(options_.threshold);
    std::optional<Detections::Found> chosen;
    if (!options_.box) chosen = found.best(index, options_.region);
    if (options_.box && *options_.box < std::ssize(listed)) chosen = listed[*options_.box];
    targets.push_back(chosen);
    if (item > 0) {
      const auto [own, seed] = chosen ? found.seed_of(*chosen) : std::pair(-1, Tensor());
      if (own == table) detection->seed = elementwise(BinaryOp::add, detection->seed, seed);
      continue;
    }
    if (!chosen && options_.box) {
      return refuse(
          fmt::format("there is no box {}: it finds {}, counted from 0. A lower {} finds more",
                      *options_.box, listed.size(), option("threshold")));
    }
    if (!chosen)
      return refuse(
          "it finds no box of that class or in that region, however faint. See what `predict` "
          "lists");

    const Detection& box = chosen->detection;
    const auto place = std::ranges::find_if(listed, [&](const Detections::Found& each) {
      return each.level == chosen->level && each.row == chosen->row &&
             each.detection.index == box.index;
    });
    const bool is_weak = box.score < options_.threshold.value_or(found.usual_threshold());
    Target& target = detection.emplace();
    std::tie(table, target.seed) = found.seed_of(*chosen);
    target.class_index = box.index;
    target.confidence = box.score;
    target.mark = box;
    target.headline =
        fmt::format("{}, {:.2f}{}", box.name(), box.score, is_weak ? ", below the threshold" : "");
    target.description = fmt::format(
        "{}{} at {:.0f}",
        place == listed.end() ? "" : fmt::format("box {}: ", place - listed.begin()),
        target.headline, fmt::join(std::span(box.box).first(found.is_decoded() ? 4 : 2), ", "));
    target.notes = found.notes;
    row = chosen->row;
    side = chosen->side;
  }
  detection->score = [&job = context_.job, found_by, targets](std::span<const Tensor> values,
                                                              bool) {
    std::vector<double> scores(targets.size());
    for (int64_t item = 0; item < std::ssize(targets); ++item) {
      if (targets[item])
        scores[item] = Detections(job, *found_by, values, item, {}).score_of(*targets[item]);
    }
    return scores;
  };
  name = detector.tables[table].name;
  value = wanted[table];
  rows = detector.tables[table].rows();
  reads = support_of(detection->seed);
}

bool Scores::is_local() const {
  return detection ||
         (output->layout.positions > 1 && !(options_.at.empty() && options_.region.empty()));
}

Target Scores::target_in_output(const Tensor& values) const {
  if (output->task == Task::embedding) return likeness_target(context_, *output, values, options_);
  const std::optional<int64_t> index = asked_class(options_, output->labels, output->classes());
  const Part part = chosen_part(context_, *output, options_);
  const Layout& layout = output->layout;
  const Tensor arranged = layout.arranged(values);
  Tensor seed = Tensor::filled(arranged.shape(), 0);
  Target target;
  for (int64_t item = layout.batch - 1; item >= 0; --item) {
    const int64_t offset = item * layout.positions * layout.channels;
    target = output->has_classes() ? seed_class({layout, arranged.data() + offset}, *output, index,
                                                part, seed.data() + offset)
                                   : seed_output(layout, index, part, seed.data() + offset);
  }
  target.seed = layout.stored(seed);
  target.mark = part.mark;
  target.score = [this, seed](std::span<const Tensor> run, bool as_probability) {
    return seeded_sums(*output, output->layout.arranged(through_tail(run[0])), seed,
                       as_probability);
  };
  if (output->assumption) target.notes.push_back(*output->assumption);
  return target;
}

Tensor Scores::through_tail(Tensor values) const {
  for (const ValueId id : tail) values = evaluate(*context_.graph[id].primitive, {&values, 1});
  return values;
}

Target Scores::choose_target_in_run(const std::map<ValueId, Tensor>& values,
                                    Explanation& result) const {
  return choose_target(through_tail(values.at(value)), result);
}

Target Scores::choose_target(const Tensor& values, Explanation& result) const {
  Target target =
      detection ? *detection
                : within(fmt::format("layer '{}'", name), [&] { return target_in_output(values); });
  result.layer = name;
  result.class_index = target.class_index;
  result.target = target.description;
  result.headline = target.headline;
  result.confidence = target.confidence;
  result.mark = target.mark;
  using enum FinalActivation::Kind;
  const FinalActivation::Kind last = output ? output->activation.kind : none;
  result.notes.push_back({fmt::format("target: {}, from '{}'{}", result.target, name,
                                      last == softmax   ? " before its softmax"
                                      : last == sigmoid ? " before its sigmoid"
                                                        : "")});
  result.notes.insert(result.notes.end(), target.notes.begin(), target.notes.end());
  return target;
}

std::optional<Detection> place_in_picture(const ExplainContext& context, const Shape& grid,
                                          std::span<const Affine> to_input, int64_t position) {
  if (grid.size() != 2) return {};
  const std::vector<Affine> way =
      chained(to_input, frame_of(context.job, context.input, 0).to_picture);
  const Shape at = Layout::position_in(grid, position);
  const double y = way[0](at[0] + 0.5);
  const double x = way[1](at[1] + 0.5);
  return Detection{.box = {x, y, x, y}};
}

}  // namespace cnnscope
