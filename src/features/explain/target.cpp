#include "features/explain/target.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/error.h"
#include "core/text.h"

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

/// Seeds one item of a classifier or a segmenter.
Target seed_class(const ScoreTable& table, const Labels& labels, std::optional<int64_t> asked,
                  std::optional<int64_t> position, float* seed) {
  const Layout& layout = table.layout;
  if (layout.positions == 1) position = 0;
  const int64_t chosen = asked ? *asked : position ? table.winner(*position) : table.foreground();
  std::vector<int64_t> region;
  for (int64_t p = 0; p < layout.positions; ++p) {
    if (position ? p == *position : table.winner(p) == chosen) region.push_back(p);
  }
  std::string words = fmt::format("class {}", chosen);
  if (!labels.empty()) words += fmt::format(" ({})", labels[chosen]);
  if (position) {
    if (layout.positions > 1) words += " at " + to_string(layout.position(*position));
    if (!asked) words += layout.channels == 1 ? ", the predicted class" : ", the top class";
  } else if (region.empty()) {
    words += " everywhere, as it wins nowhere";
    for (int64_t p = 0; p < layout.positions; ++p) region.push_back(p);
  } else {
    words += fmt::format(" over its region, {:.3g}% of the positions",
                         100.0 * std::ssize(region) / layout.positions);
  }
  const bool two_sided = layout.channels == 1;
  for (const int64_t p : region) {
    seed[p * layout.channels + (two_sided ? 0 : chosen)] = two_sided && chosen == 0 ? -1 : 1;
  }
  return {{}, chosen, words};
}

/// Seeds one item of a regressor.
Target seed_output(const Layout& layout, std::optional<int64_t> channel,
                   std::optional<int64_t> position, float* seed) {
  for (int64_t i = 0; i < layout.positions * layout.channels; ++i) {
    const bool counts = (!channel || i % layout.channels == *channel) &&
                        (!position || i / layout.channels == *position);
    seed[i] = counts ? 1 : 0;
  }
  std::string words = channel ? fmt::format("output channel {}", *channel) : "the output";
  if (position) words += " at " + to_string(layout.position(*position));
  if (!position && layout.positions > 1) words += ", summed";
  return {{}, {}, words};
}

}  // namespace

Output chosen_output(const ExplainContext& context, const Layer* named, const ClassNames& names) {
  if (named) return {context.feed, *named, names};
  const Head head(context.feed, names);
  if (const Output* main = head.main_output(context.graph, context.input.node)) return *main;
  const std::vector<bool> depends = dependents_of(context.graph, context.input.node);
  for (auto layer = context.graph.layers.rbegin(); layer != context.graph.layers.rend(); ++layer) {
    if (depends[layer->view.value]) return {context.feed, *layer, names};
  }
  fail("no layer that can be computed depends on the input");
}

const Layer& default_cam_layer(const ExplainContext& context, const Output& scores) {
  const Graph& graph = context.graph;
  const std::vector<bool> depends = dependents_of(graph, context.input.node);
  const std::vector<bool> leads = ancestors_of(graph, scores.activation.logits);
  ValueId end = scores.activation.logits;
  if (scores.layout.positions > 1) {
    while (end > 0 && !(leads[end] && convolution_of(graph[end]))) --end;
    end = end > 0 ? end - 1 : scores.activation.logits;
  }
  const Layer* best = nullptr;
  std::pair<bool, ValueId> best_merit;
  for (const Layer& layer : graph.layers) {
    const ValueId id = layer.view.value;
    const Layout layout = context.feed.layout(layer.view);
    if (id > end || !depends[id] || !leads[id] || layout.positions <= 1) continue;
    // Only maps with the input's axes can be laid over it.
    const std::pair merit(layout.extents.size() == context.input.layout.extents.size(), id);
    if (!best || merit > best_merit) std::tie(best, best_merit) = std::pair(&layer, merit);
  }
  if (!best) {
    fail("no layer before '{}' has spatial extent, so there are no maps to weigh. Use {}",
         scores.layer->name, option("method", "gradient"));
  }
  return *best;
}

Target choose_target(const Output& scores, const Tensor& values, const ExplainOptions& options) {
  const std::optional<int64_t> class_index =
      options.class_name ? class_named(scores.labels, *options.class_name) : options.class_index;
  const Layout& layout = scores.layout;
  const Tensor arranged = layout.arranged(values);
  const bool regresses = scores.task == Task::values;
  const int64_t classes = scores.classes();
  if (class_index && (*class_index < 0 || *class_index >= classes)) {
    fail<UsageError>("there is no class {}. Choose one from 0 to {}", *class_index, classes - 1);
  }
  std::optional<int64_t> position;
  if (!options.at.empty()) position = layout.position_number(options.at[0]);

  Tensor seed = Tensor::filled(arranged.shape(), 0);
  Target target;
  for (int64_t item = layout.batch - 1; item >= 0; --item) {
    const int64_t offset = item * layout.positions * layout.channels;
    target = regresses ? seed_output(layout, class_index, position, seed.data() + offset)
                       : seed_class({layout, arranged.data() + offset}, scores.labels, class_index,
                                    position, seed.data() + offset);
  }
  target.seed = layout.stored(seed);
  return target;
}

}  // namespace cnnscope
