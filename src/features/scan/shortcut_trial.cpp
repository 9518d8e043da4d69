// What a mark does to the model's answers, and through which channels.
#include <algorithm>
#include <array>
#include <numeric>

#include "core/threads.h"
#include "features/scan/shortcut.h"
#include "model/statistics.h"
#include "runtime/rerun.h"

namespace cnnscope {
namespace {

using PictureList = std::span<const Tensor>;

/// A mark counts if it changes a quarter of the answers, or the class's probability by this much.
constexpr double kLeastEffect = 0.15;
constexpr int64_t kMostZeroed = 64;
constexpr int64_t kLayersTried = 5;

/// A copy whose box comes from `source`: a picture of the same size, or one colour.
Tensor with_box_from(const Tensor& pixels, const Box& box, std::span<const float> source) {
  Tensor copy(pixels.shape(), pixels.values());
  const int64_t channels = pixels.shape()[2];
  for (int64_t y = box[0].first; y <= box[0].last; ++y) {
    const int64_t row = y * pixels.shape()[1];
    for (int64_t i = (row + box[1].first) * channels; i < (row + box[1].last + 1) * channels; ++i)
      copy.data()[i] = source[i % source.size()];
  }
  return copy;
}

/// For how many of the numbers below `count` it holds.
template <class Test>
int64_t count_in_parallel(int64_t count, const Test& holds) {
  std::vector<int64_t> results(count);
  parallel_for(count, [&](int64_t i) { results[i] = holds(i) ? 1 : 0; });
  return std::reduce(results.begin(), results.end());
}

/// What each channel adds to the class's lead, to first order, because of the mark.
std::vector<double> channel_effects(const ScanContext& context, const View& layer, int32_t chosen,
                                    PictureList marked, PictureList cleaned) {
  const Output& output = context.output.value();
  const Layout layout = context.feed.layout(layer);
  const BackwardPass pass(
      *context.feed.graph,
      {.from = output.activation.logits, .to = layer.value, .tail = output.activation.moves});
  const int64_t scores = output.layout.channels;
  Tensor seed = Tensor::filled(output.layout.shape(), -1.F / static_cast<float>(scores));
  // A single score speaks for class 1.
  if (scores > 1 || chosen == 1) seed.data()[scores > 1 ? chosen : 0] += scores > 1 ? 1 : 2;
  std::vector<double> effects(layout.channels);

  for (size_t i = 0; i < marked.size(); ++i) {
    const BackwardPass::Trace trace = pass.forward(context.inputs_for(marked[i]));
    const Tensor slope = layout.arranged(pass.backward(trace, output.layout.stored(seed)));
    const Tensor with = layout.arranged(trace.to);
    const Tensor without = layout.arranged(pass.forward(context.inputs_for(cleaned[i])).to);
    for (int64_t at = 0; at < layout.positions * layout.channels; ++at)
      effects[at % layout.channels] += slope.data()[at] * (with.data()[at] - without.data()[at]);
  }
  return effects;
}

/// The fewest channels of one layer that take the class from most marked pictures, and change
/// fewest other answers. The deepest layers are tried first.
void choose_channels(const ScanContext& context, PictureList marked, PictureList cleaned,
                     PictureList others, Shortcut& shortcut) {
  const Feed& feed = context.feed;
  const ValueId scores = context.output.value().layer->view.value;
  const std::vector<bool> leads = ancestors_of(*feed.graph, context.output->activation.logits);
  std::vector<const ScannedLayer*> maps;
  for (const ScannedLayer& layer : context.scan.layers) {
    if (element_count(layer.extents) > 1 && leads[context.view(layer).value])
      maps.push_back(&layer);
  }
  const int64_t count = std::ssize(marked);
  int64_t best = -count - 1;
  const auto is_good = [&] { return 4 * best >= 3 * count; };
  const int64_t step = (std::ssize(maps) + kLayersTried - 1) / kLayersTried;
  for (int64_t at = std::ssize(maps) - 1; at >= 0 && !is_good(); at -= step) {
    const View& view = context.view(*maps[at]);
    const Layout layout = feed.layout(view);
    const std::vector<double> effects =
        channel_effects(context, view, shortcut.predicted, marked, cleaned);
    std::vector<int64_t> order =
        strongest_first(layout.channels, kMostZeroed, [&](int64_t c) { return effects[c]; });
    std::erase_if(order, [&](int64_t c) { return !(effects[c] > 0); });
    const Rerun rerun(feed.graph, {view.value}, {scores});
    std::vector<Rerun::Baseline> baselines(2 * count);
    parallel_for(2 * count, [&](int64_t i) {
      baselines[i] = rerun.baseline(context.inputs_for(i < count ? marked[i] : others[i - count]));
    });
    for (size_t size = 0; size < order.size() && best < count;) {
      size = std::min(std::max(size + 1, size * 3 / 2), order.size());
      std::vector<float> keep(layout.channels, 1);
      for (size_t i = 0; i < size; ++i) keep[order[i]] = 0;
      const auto changes = [&](int64_t i) {
        const Rerun::Baseline& before = baselines[i];
        const Tensor zeroed =
            elementwise(BinaryOp::keep_if, before.at(view.value), layout.along_channels(keep));
        return top_class(*context.output, rerun.run(before, std::vector{zeroed})[0]).index !=
               top_class(*context.output, before.at(scores)).index;
      };
      const int64_t lost = count_in_parallel(count, changes);
      const int64_t harmed =
          count_in_parallel(count, [&](int64_t i) { return changes(count + i); });
      if (lost - harmed <= best) continue;
      best = lost - harmed;
      shortcut.layer = maps[at]->name;
      shortcut.channels.assign(order.begin(), order.begin() + static_cast<ptrdiff_t>(size));
      shortcut.changed_by_zero = lost;
      shortcut.others_changed_by_zero = harmed;
    }
  }
  std::ranges::sort(shortcut.channels);
}

}  // namespace

bool try_on_model(const ScanContext& context, const Box& box, bool is_fixed, PictureList marked,
                  PictureList others, Shortcut& shortcut) {
  const Feed& feed = context.feed;
  const Output& output = context.output.value();
  const auto plan = feed.network().plan(feed.graph, {output.layer->view.value}, {});
  const int64_t count = shortcut.tried = std::ssize(marked);
  // How many of the pictures get the class, and its mean probability.
  const auto answers = [&](const auto& picture) {
    std::vector<double> chances(count);
    const int64_t called = count_in_parallel(count, [&](int64_t i) {
      const Tensor scores = plan->run(context.inputs_for(picture(i)))[0];
      const std::vector<double> all = class_probabilities(output, scores);
      if (!all.empty()) chances[i] = all[shortcut.predicted] / count;
      return top_class(output, scores).index == shortcut.predicted;
    });
    return std::pair(called, std::reduce(chances.begin(), chances.end()));
  };
  const auto [kept, when_covered] = answers([&](int64_t i) {
    return with_box_from(marked[i], box, feed.main_input().mean_colour(marked[i]));
  });
  const auto [won, when_pasted] =
      answers([&](int64_t i) { return with_box_from(others[i], box, marked[i].values()); });
  shortcut.changed_by_mask = count - kept;
  shortcut.won_by_pasting = won;
  double effect = answers([&](int64_t i) { return marked[i]; }).second - when_covered;
  // A model that has also learnt the subject needs no mark, and is still misled by one.
  if (is_fixed)
    effect = std::max(effect, when_pasted - answers([&](int64_t i) { return others[i]; }).second);
  if (effect < kLeastEffect && 4 * std::max(count - kept, is_fixed ? won : 0) < count) return false;

  std::vector<Tensor> cleaned(count);
  for (int64_t i = 0; i < count; ++i)
    cleaned[i] = with_box_from(marked[i], box, others[i].values());
  choose_channels(context, marked, cleaned, others, shortcut);
  return !shortcut.channels.empty();
}

}  // namespace cnnscope
