// Class activation maps: a layer's maps, weighed, summed and rectified. The methods differ in the
// weights.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "core/error.h"
#include "core/text.h"
#include "features/explain/cam_layer.h"
#include "features/explain/trials.h"
#include "model/backdrop.h"
#include "model/components.h"

namespace cnnscope {
namespace {

/// The layer whose maps are weighed.
struct CamMaps {
  explicit CamMaps(const ExplainRequest& asked)
      : request(asked),
        chosen(asked.layer ? CamLayer{*asked.layer, nullptr}
                           : default_cam_layer(asked.context, *asked.scores)),
        id(chosen.layer.view.value),
        layout(asked.context.layout(chosen.layer.view)) {
    if (layout.extents.empty() && request.options.method != "channels") {
      fail<UsageError>("layer '{}' has no spatial axes, so it has no maps to weigh. Leave out {}",
                       chosen.layer.name, option("layer"));
    }
    if (!ancestors_of(request.context.graph, request.scores->value)[id]) {
      fail<UsageError>(
          "the scores of '{}' are not computed from layer '{}'. Choose an earlier layer",
          request.scores->name, chosen.layer.name);
    }
  }

  /// The rectified sum over channels of `maps` times weight(item, channel, index).
  template <class Weight>
  Tensor sum(const Tensor& maps, const Weight& weight) const {
    Shape shape = layout.shape();
    shape.pop_back();
    Tensor result(shape);
    for (int64_t p = 0, i = 0; p < result.size(); ++p) {
      double total = 0;
      for (int64_t c = 0; c < layout.channels; ++c, ++i)
        total += maps.data()[i] * weight(p / layout.positions, c, i);
      result.data()[p] = static_cast<float>(std::max(total, 0.0));
    }
    return result;
  }

  /// For each item and channel, the sum over positions of term(item, channel, index).
  template <class Term>
  std::vector<double> by_channel(const Term& term) const {
    std::vector<double> sums(layout.batch * layout.channels);
    for (int64_t p = 0, i = 0; p < layout.batch * layout.positions; ++p) {
      const int64_t item = p / layout.positions;
      for (int64_t c = 0; c < layout.channels; ++c, ++i)
        sums[item * layout.channels + c] += term(item, c, i);
    }
    return sums;
  }

  Tensor sum_by(const Tensor& maps, const std::vector<double>& weights) const {
    return sum(maps, [&](int64_t item, int64_t c, int64_t) {
      return weights[item * layout.channels + c];
    });
  }

  /// The channels that are not zero everywhere. The others need no run.
  std::vector<int64_t> active(const Tensor& maps) const {
    std::vector<int64_t> channels;
    const std::vector<double> sizes =
        by_channel([&](int64_t, int64_t, int64_t i) { return std::abs(maps.data()[i]); });
    for (int64_t c = 0; c < layout.channels; ++c) {
      double size = 0;
      for (int64_t item = 0; item < layout.batch; ++item) size += sizes[item * layout.channels + c];
      if (size != 0) channels.push_back(c);
    }
    return channels;
  }

  /// One channel as (batch, positions..., 1).
  Tensor channel(const Tensor& maps, int64_t c) const {
    Box part = whole_box(maps.shape());
    part.back() = {c, c};
    return part_of(maps, part);
  }

  /// `result` has its target already.
  Explanation finished(Explanation result, Tensor values) const {
    result.layer = chosen.layer.name;
    result.module = chosen.layer.module;
    result.placement = placement_of(request.context.feed, request.context.input, chosen.layer.view);
    result.notes.insert(result.notes.begin() + 1,
                        {fmt::format("layer: {}, with maps of {}{}{}", layer_in_note(chosen.layer),
                                     to_string(layout.extents), chosen.reason ? ", " : "",
                                     chosen.reason ? chosen.reason : "")});
    result.values = std::move(values);
    if (result.maps.empty())
      result.maps = {batch_item(result.values).reshaped(with_one_channel(layout.extents))};
    return result;
  }

  const ExplainRequest& request;
  CamLayer chosen;
  ValueId id;
  Layout layout;
};

Tensor gradient_weighted_sum(const CamMaps& layer, const Tensor& maps, const Tensor& gradient,
                             std::string_view method) {
  const float* slope = gradient.data();
  if (method == "hirescam")
    return layer.sum(maps, [&](int64_t, int64_t, int64_t i) { return slope[i]; });
  if (method == "layercam")
    return layer.sum(maps, [&](int64_t, int64_t, int64_t i) { return std::max(slope[i], 0.F); });
  if (method == "gradcam") {
    const auto count = static_cast<double>(layer.layout.positions);
    return layer.sum_by(
        maps, layer.by_channel([&](int64_t, int64_t, int64_t i) { return slope[i] / count; }));
  }
  // Equation 19 of Chattopadhay and others, 2018, with pytorch-grad-cam's guard against dividing by
  // 0.
  const std::vector<double> totals =
      layer.by_channel([&](int64_t, int64_t, int64_t i) { return maps.data()[i]; });
  return layer.sum_by(maps, layer.by_channel([&](int64_t item, int64_t c, int64_t i) {
    const double g = slope[i];
    return g > 0 ? g * g * g /
                       (2 * g * g + totals[item * layer.layout.channels + c] * g * g * g + 1e-6)
                 : 0;
  }));
}

/// By item and channel, what the target's logit loses without the channel.
std::vector<double> ablation_drops(const CamMaps& layer, const Trials& trials, const Tensor& maps) {
  const int64_t channels = layer.layout.channels;
  const std::vector<int64_t> active = layer.active(maps);
  const auto without = trials.measure(std::ssize(active), false, [&](int64_t i) {
    std::vector<float> keep(channels, 1);
    keep[active[i]] = 0;
    return Rerun::Change{
        {elementwise(BinaryOp::keep_if, trials.before(), layer.layout.along_channels(keep))}};
  });
  const std::vector<double> with = trials.logits();
  std::vector<double> drops(with.size() * channels);
  for (size_t item = 0; item < with.size(); ++item) {
    for (size_t i = 0; i < active.size(); ++i)
      drops[item * channels + active[i]] = with[item] - without[i][item];
  }
  return drops;
}

/// Score-CAM's masks. Those of a layer that spans the input are stretched from corner to corner, as
/// in pytorch-grad-cam.
MapPlacement mask_placement(const CamMaps& layer) {
  const ExplainContext& context = layer.request.context;
  MapPlacement placement = output_placement(context.feed, context.input, layer.chosen.layer.view);
  if (placement.grid.empty()) {
    fail<UsageError>(
        "layer '{}' is not known to lie in the input, so it gives no masks. Choose another",
        layer.chosen.layer.name);
  }
  for (size_t axis = 0; axis < placement.grid.size(); ++axis) {
    const int64_t pixels = context.input.layout.extents[axis];
    const double step = (pixels - 1.0) / (placement.grid[axis] - 1.0);
    if (placement.seen.size[axis] == pixels && placement.grid[axis] > 1)
      placement.to_input[axis] = {step, 0.5 - step / 2};
  }
  return placement;
}

}  // namespace

Explanation gradient_cam(const ExplainRequest& request) {
  const CamMaps layer(request);
  const auto pass = pass_for(request, request.scores->backward_to(layer.id), false);
  const BackwardPass::Trace trace = request.context.trace(pass);
  Explanation result{request.options.method};
  const Tensor seed = request.scores->choose_target(trace.from, result).seed;
  const auto weigh = [&](std::string_view method) {
    return smoothed(request, *pass, trace, 1, [&](const BackwardPass::Trace& run, int64_t) {
      return gradient_weighted_sum(layer, layer.layout.arranged(run.to),
                                   layer.layout.arranged(pass->backward(run, seed)), method);
    })[0];
  };
  // Grad-CAM's mean gradient would spread one place's evidence over every place like it.
  if (result.method == "auto") result.method = request.scores->is_local() ? "hirescam" : "gradcam";
  Tensor values = weigh(result.method);
  if (request.options.method == "auto" && result.method == "gradcam" && is_all_zero(values)) {
    if (const Tensor other = weigh("hirescam"); !is_all_zero(other)) {
      result.method = "hirescam";
      values = other;
      result.notes.push_back({"method: Grad-CAM is all zero here, so HiResCAM is shown"});
    }
  }
  return layer.finished(std::move(result), values);
}

Explanation eigen_cam(const ExplainRequest& request) {
  const CamMaps layer(request);
  const ValueId scores = request.scores->value;
  const std::vector<Tensor> run = request.context.job.compute({layer.id, scores});
  Explanation result;
  request.scores->choose_target_in_run({{scores, run[1]}}, result);
  result.notes.push_back({"Eigen-CAM shows what stands out in the layer, whatever the target"});
  const Tensor maps = layer.layout.arranged(run[0]);
  Shape shape = maps.shape();
  shape.pop_back();
  Tensor values(shape);
  for (int64_t item = 0; item < layer.layout.batch; ++item) {
    const Tensor own = batch_item(maps, item);
    const Tensor first = principal_components(own, measure_channels(own), 1).scores;
    std::ranges::transform(first.values(), values.data() + item * first.size(),
                           [](float x) { return std::max(x, 0.F); });
  }
  return layer.finished(std::move(result), values);
}

Explanation score_cam(const ExplainRequest& request) {
  const CamMaps layer(request);
  const ExplainContext& context = request.context;
  const MapPlacement placement = mask_placement(layer);
  const Shape& size = context.input.layout.extents;
  const int64_t channels = layer.layout.channels;
  Explanation result;
  const Trials trials(request, context.input.node, result);
  const Tensor maps = layer.layout.arranged(context.job.compute({layer.id})[0]);
  const std::vector<int64_t> active = layer.active(maps);

  // The last run, on nothing at all, stands for every silent channel.
  const auto scores = trials.measure(std::ssize(active) + 1, false, [&](int64_t i) {
    if (i == std::ssize(active))
      return Rerun::Change{{Tensor::filled(context.values().shape(), 0)}};
    const Tensor channel = layer.channel(maps, active[i]);
    std::vector<Tensor> masks;
    for (int64_t item = 0; item < layer.layout.batch; ++item) {
      Tensor& mask = masks.emplace_back(spread(batch_item(channel, item), placement, size));
      const auto [lowest, highest] = finite_range(mask);
      for (float& value : mask.values()) value = (value - lowest) / (highest - lowest + 1e-8F);
    }
    return Rerun::Change{{elementwise(BinaryOp::multiply, context.values(),
                                      for_each_channel(context.input, stacked(masks)))}};
  });
  std::vector<double> weights;
  for (int64_t item = 0; item < layer.layout.batch; ++item) {
    std::vector<float> logits(channels, static_cast<float>(scores.back()[item]));
    for (size_t i = 0; i < active.size(); ++i)
      logits[active[i]] = static_cast<float>(scores[i][item]);
    std::ranges::copy(probabilities_of(logits, true), std::back_inserter(weights));
  }
  return layer.finished(std::move(result), layer.sum_by(maps, weights));
}

Explanation ablation_cam(const ExplainRequest& request) {
  const CamMaps layer(request);
  Explanation result;
  const Trials trials(request, layer.id, result);
  const Tensor maps = layer.layout.arranged(trials.before());
  std::vector<double> weights = ablation_drops(layer, trials, maps);
  // By its size alone, so that a negative logit does not turn the evidence round.
  const std::vector<double> logits = trials.logits();
  for (size_t i = 0; i < weights.size(); ++i)
    weights[i] /= std::max(std::abs(logits[i / layer.layout.channels]), 1e-30);
  return layer.finished(std::move(result), layer.sum_by(maps, weights));
}

Explanation rank_channels(const ExplainRequest& request) {
  const CamMaps layer(request);
  Explanation result;
  const Trials trials(request, layer.id, result);
  const Tensor maps = layer.layout.arranged(trials.before());
  const std::vector<double> drops = ablation_drops(layer, trials, maps);
  std::vector<std::string> best;
  for (const int64_t c : strongest_first(layer.layout.channels, request.options.count.value_or(11),
                                         [&](int64_t i) { return drops[i]; })) {
    result.units.push_back({.channel = c, .activation = static_cast<float>(drops[c])});
    best.push_back(fmt::format("{} ({:.3g})", c, drops[c]));
    // A map is drawn from its lowest value, since the channel may act by being negative.
    Tensor& map = result.maps.emplace_back(batch_item(layer.channel(maps, c)));
    map = elementwise(BinaryOp::subtract, map, std::min(finite_range(map).first, 0.F));
  }
  result.notes.push_back(
      {fmt::format("channels, by what the target's {:.3g} loses without each: {}",
                   trials.logits()[0], first_few(best, 16))});
  Tensor values({layer.layout.batch, layer.layout.channels});
  std::ranges::copy(drops, values.data());
  return layer.finished(std::move(result), values);
}

}  // namespace cnnscope
