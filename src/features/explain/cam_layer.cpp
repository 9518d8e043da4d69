// A node is live if the target reads any of its values that have a place in the picture. A
// classifier's maps are its last live layer, and a segmenter's the last before its scores'
// convolution.
//
// Two kinds of target are read from too little of those. A class token reads no patch of the last
// layers, and a detection reads one position of one level. Their maps are found further back, at a
// layer through which all live paths pass.
#include "features/explain/cam_layer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "core/error.h"
#include "core/text.h"
#include "graph/layer_sources.h"
#include "graph/quantization.h"
#include "model/receptive_field.h"

namespace cnnscope {
namespace {

class LivePaths {
 public:
  explicit LivePaths(const ExplainContext& context)
      : context_(context),
        graph_(context.graph),
        tracer_(context.feed, context.input.number),
        live_(graph_.size()) {}

  /// Some node has places, of which the target reads none.
  bool skips_places = false;
  /// The detection is a query's, which reads many places, rather than an anchor's.
  bool reads_widely = false;

  bool is_live(ValueId id) const { return live_[id]; }

  void trace(ValueId from, const Box& part) {
    tracer_.trace(from, part, [&](ValueId id, Box& box) {
      for (size_t axis = 0; axis < box.size(); ++axis)
        box[axis] = box[axis].clipped(graph_[id].shape[axis]);
      if (std::ranges::any_of(box, &Interval::empty)) return false;
      const std::vector<Places> all = context_.input.positions->of(id);
      const bool is_read =
          std::ranges::any_of(all, [&](const Places& each) { return each.has_place_in(box); });
      live_[id] = live_[id] || is_read;
      skips_places |= !all.empty() && !is_read;
      return true;
    });
  }

  /// The live nodes that `from` reads through no other. With `only_last`, not those that a live
  /// node reads too.
  std::vector<ValueId> ends(ValueId from, bool only_last) const {
    std::vector<bool> reached(graph_.size());
    std::vector<bool> feeds_live(graph_.size());
    std::vector<ValueId> found;
    reached[from] = true;
    for (ValueId id = from; id >= 0; --id) {
      if (live_[id] && reached[id] && !(only_last && feeds_live[id])) found.push_back(id);
      for (const ValueId input : graph_[id].inputs) {
        feeds_live[input] = feeds_live[input] || live_[id];
        reached[input] = reached[input] || (reached[id] && !live_[id]);
      }
    }
    return found;
  }

  /// Keeps only what a detection's gradient reaches. Where the best boxes are picked by their
  /// scores, nothing else tells which level a box is from.
  std::vector<ValueId> narrow_to(const Scores& scores) {
    const auto graph = std::make_shared<Graph>(graph_);
    std::vector<ValueId> given = input_values(graph_);
    given.push_back(graph->add_input(graph_[scores.value].shape));
    std::vector<ValueId> reached;
    std::vector<ValueId> gradients;
    for (const ValueId end : ends(scores.value, false)) {
      if (graph_[end].type != DType::float32) continue;
      if (const auto gradient =
              add_gradient(*graph, scores.value, given.back(), end, Rule::gradient)) {
        reached.push_back(end);
        gradients.push_back(*gradient);
      }
    }
    std::vector<Tensor> inputs = context_.job.inputs;
    inputs.push_back(scores.detection->seed);
    const std::vector<Tensor> values = Plan(graph, given, gradients, {Usage::once}).run(inputs);
    live_.assign(live_.size(), false);
    for (size_t i = 0; i < reached.size(); ++i) {
      const Box part = support_of(values[i]);
      trace(reached[i], part);
      for (const Places& places : context_.input.positions->of(reached[i])) {
        for (int axis = 0; axis < std::ssize(part); ++axis)
          reads_widely |= places.varies_along(axis) && part[axis].size() > 1;
      }
    }
    std::erase_if(reached, [&](ValueId id) { return !live_[id]; });
    return reached;
  }

  /// The last layer that all live paths to `ends` pass before a convolution, and whose positions
  /// there span `side` pixels, or as many as its grid allows.
  const Layer* last_cut(std::span<const ValueId> ends, double side) const {
    // By node, how many cells wide the part is that one position of the ends reads.
    std::map<ValueId, double, std::greater<>> open;
    for (const ValueId id : ends) open[id] = 0;
    const Layer* best = nullptr;
    Shape grid;
    while (!open.empty()) {
      const auto [id, cells] = *open.begin();
      open.erase(open.begin());
      const Layer* layer = layer_naming(graph_, id);
      if (open.empty() && cells > 0 && layer && is_own_result(id)) {
        const Layout layout = context_.layout(layer->view);
        if (best && layout.is_placed() && layout.grid != grid) break;
        if (layout.is_placed()) std::tie(best, grid) = std::pair(layer, layout.grid);
        if (layout.is_placed() && cells * layout.to_input[0].scale >= side) break;
      }
      double before = cells;
      if (const auto* convolution = convolution_of(graph_[id]))
        before = std::max(cells, 1.0) +
                 (convolution->window.empty() ? 0 : convolution->window[0].span() - 1);
      for (const ValueId input : graph_[id].inputs) {
        if (live_[input]) open[input] = std::max(open[input], before);
      }
    }
    return best;
  }

  /// It is no copy of another value, moved or turned into integers.
  bool is_own_result(ValueId id) const {
    return !only_rearranges(graph_[id]) && !quantizer_at(graph_, id);
  }

 private:
  const ExplainContext& context_;
  const Graph& graph_;
  FieldTracer tracer_;
  std::vector<bool> live_;
};

/// For scores that are a map: the node before the convolution that makes them.
ValueId before_last_convolution(const Graph& graph, ValueId scores) {
  const std::vector<bool> leads = ancestors_of(graph, scores);
  ValueId end = scores;
  while (end > 0 && !(leads[end] && convolution_of(graph[end]))) --end;
  return end > 0 ? end - 1 : scores;
}

}  // namespace

CamLayer default_cam_layer(const ExplainContext& context, const Scores& scores) {
  const Graph& graph = context.graph;
  LivePaths paths(context);
  paths.trace(scores.value, scores.reads);
  if (scores.detection) {
    const bool has_anchors = paths.is_live(scores.value);
    const std::vector<ValueId> ends =
        has_anchors ? std::vector{scores.value} : paths.narrow_to(scores);
    const bool is_one_level = !paths.reads_widely;
    if (const Layer* layer = paths.last_cut(ends, is_one_level ? scores.side / 2 : 0))
      return {*layer,
              is_one_level ? "in the level that found it" : "the last that its queries read"};
  } else if (paths.skips_places) {
    if (const Layer* layer = paths.last_cut(paths.ends(scores.value, true), 0))
      return {*layer, "the last whose patches reach the target"};
  }

  const bool is_map = scores.output && scores.output->layout.positions > 1 &&
                      scores.output->task != Task::embedding;
  const ValueId end = is_map ? before_last_convolution(graph, scores.value) : scores.value;
  const std::vector<bool> depends = dependents_of(graph, context.input.node);
  const std::vector<bool> leads = ancestors_of(graph, scores.value);
  const Layer* best = nullptr;
  std::tuple<bool, int64_t, ValueId> best_merit;
  for (const Layer& layer : graph.layers) {
    const ValueId id = layer.view.value;
    if (id > end || !depends[id] || !leads[id] || graph[id].type != DType::float32) continue;
    const Layout layout = context.layout(layer.view);
    if (layout.positions <= 1 || (best && layout.is_refolded() && only_rearranges(graph[id])))
      continue;
    // Only maps that lie in the input can be laid over it, and stripes say less than a grid.
    const std::tuple merit(layout.is_placed() && paths.is_live(id),
                           std::ranges::count_if(layout.grid, [](int64_t n) { return n > 1; }), id);
    if (!best || merit > best_merit) std::tie(best, best_merit) = std::pair(&layer, merit);
  }
  if (!best) {
    fail("no layer before '{}' has spatial extent, so there are no maps to weigh. Use {}",
         scores.name, option("method", "gradient"));
  }
  return {*best,
          is_map ? "the last before the scores' own convolution" : "the last with spatial extent"};
}

}  // namespace cnnscope
