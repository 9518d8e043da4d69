#include "model/pixel_range.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/shape.h"
#include "model/conventions.h"
#include "model/input_evidence.h"
#include "model/probe.h"

namespace cnnscope {
namespace {

constexpr const char* kConventions[] = {"unit", "raw", "signed", "caffe", "torch"};
/// How far the ends of a quantised input's range may be from black and white. Calibration pictures
/// need not reach either, and the colours' means differ.
constexpr float kLevelsAmiss = 40;

/// What the model's own arithmetic on its input was written for.
std::optional<Preprocessing> from_own_scaling(const OwnScaling& own, int64_t channels) {
  const double scale = std::abs(own.scale);
  const double centre = -own.shift / own.scale;
  if (scale > 0 && (scale < 1.0 / 30 || (centre > 30 && centre < 225))) {
    return convention("raw", channels, "the model rescales its own input");
  }
  if (scale > 1.5 && centre > 0.1 && centre < 0.9) {
    return convention("unit", channels, "the model normalises its own input, from 0 to 1");
  }
  if (scale > 200 && scale < 300) {
    return convention("unit", channels, "the model multiplies its own input by 255");
  }
  return {};
}

/// The convention whose black and white lie at the ends of a quantised input's range. Failing that,
/// one of which that range is the greater part, as dull calibration pictures give.
std::optional<Preprocessing> from_quantisation(const InputRange& range, int64_t channels) {
  std::optional<Preprocessing> partial;
  for (const char* name : kConventions) {
    Preprocessing candidate =
        convention(name, channels,
                   fmt::format("the model quantises its input from {:.3g} to {:.3g}", range.lowest,
                               range.highest));
    const double black = range.lowest * candidate.std[0] + candidate.mean[0];
    const double white = range.highest * candidate.std[0] + candidate.mean[0];
    if (black < -kLevelsAmiss || white > 255 + kLevelsAmiss) continue;
    candidate.guessed = black > kLevelsAmiss || white < 255 - kLevelsAmiss;
    if (!candidate.guessed) return candidate;
    if (!partial && white - black > 140) partial = candidate;
  }
  return partial;
}

/// The convention under which the recorded statistics look most like those of pictures.
std::optional<Preprocessing> from_statistics(const TrainingStatistics& recorded, int64_t channels) {
  // Twice the negative log likelihood. Data sets have pixel deviations near 62, and means near 115
  // with long tails: digits on black have 33.
  const auto misfit = [&](const Preprocessing& candidate) {
    const double divisor = std::reduce(candidate.std.begin(), candidate.std.end()) / channels;
    const double centre = std::reduce(candidate.mean.begin(), candidate.mean.end()) / channels;
    const double mean = recorded.mean * divisor + centre;
    const double brightness = (mean - 115) / 40;
    const double contrast = std::log(recorded.deviation * divisor / 62) / 0.35;
    const double impossible = mean < 0 || mean > 255 ? 100 : 0;
    return 2 * std::log1p(brightness * brightness) + contrast * contrast + impossible -
           2 * std::log(divisor * recorded.deviation / 62);
  };
  std::vector<std::pair<double, Preprocessing>> ranked;
  for (const char* name : kConventions) {
    Preprocessing candidate = convention(name, channels);
    if (std::isfinite(misfit(candidate))) ranked.emplace_back(misfit(candidate), candidate);
  }
  std::sort(ranked.begin(), ranked.end(),
            [](const auto& a, const auto& b) { return a.first < b.first; });
  if (ranked.size() < 2 || ranked[0].first > 20) return {};
  Preprocessing best = ranked[0].second;
  best.guessed = ranked[1].first - ranked[0].first < 2;
  best.reason = fmt::format(
      "its first BatchNormalization recorded inputs with mean {:.3g} and deviation {:.3g}",
      recorded.mean, recorded.deviation);
  if (best.guessed)
    best.reason += fmt::format(", which {} would also explain", ranked[1].second.name);
  return best;
}

Preprocessing guess(std::string_view name, int64_t channels, std::string reason) {
  Preprocessing guessed = convention(name, channels, std::move(reason));
  guessed.guessed = true;
  return guessed;
}

bool has_imagenet_classes(const Graph& graph) {
  return std::ranges::any_of(graph.outputs, [&](const NamedView& output) {
    const Shape shape = graph.shape(output.view);
    return shape.size() > 1 && element_count(shape, 1, rank_of(shape)) == 1000;
  });
}

/// The range under which the probe gives an early BatchNormalization what it saw in training.
std::optional<Preprocessing> from_mismatch(const Probe& probe, int64_t channels) {
  std::optional<Preprocessing> best;
  // A poor match, as pictures unlike the probe give, still counts if that of `unit` is far worse.
  double least = std::max(1.0, probe.mismatch(convention("unit", channels)).value_or(0) - 2.5);
  for (const std::string_view name : kConventions) {
    // Grey data sets, such as digits and X-rays, are too unlike the probe to tell more than scale.
    if (channels < 3 && name != "unit" && name != "raw") continue;
    const Preprocessing candidate =
        guess(name, channels, "sample photographs best match an early BatchNormalization this way");
    const double mismatch = probe.mismatch(candidate).value_or(least);
    if (!(mismatch < least)) continue;
    least = mismatch;
    best = candidate;
  }
  return best;
}

/// A trained filter's bias is about as large as its response to the pictures that it learned from.
/// A range that is too narrow leaves the biases dominant, so the narrowest that does not is taken.
/// Under the right range Probe::offset is near 1. Each halving of the range adds about 0.9.
std::optional<Preprocessing> from_biases(const Probe& probe, const ModelInfo& info,
                                         const Graph& graph, int input, int64_t channels) {
  const auto offset = [&](std::string_view name) {
    return probe.offset(convention(name, channels)).value_or(0);
  };
  const double under_unit = offset("unit");
  if (under_unit > 5.5) {
    return guess("raw", channels, "its first layer's biases are too large for a smaller range");
  }
  if (channels != 3) return {};
  const InputSpec& spec = info.inputs[input];
  // Networks without BatchNormalization have small biases under any range, so convention decides.
  const bool has_imagenet_size = permuted(spec.shape, spatial_axes(spec)) == Shape{224, 224};
  if (is_from_pytorch(info, graph) && (has_imagenet_size || has_imagenet_classes(graph))) {
    return guess("torch", channels, "it looks like a PyTorch model for ImageNet");
  }
  if (under_unit < 1.6) return {};
  // TensorFlow's models, with their channels last, seldom use ImageNet's deviations.
  const bool is_wider = spec.channel_axis == 1 && offset("signed") > 1.25;
  return guess(is_wider ? "torch" : "signed", channels, "its first layer's biases suit this range");
}

/// What the model's own handling of its input proves.
std::optional<Preprocessing> proven_range(const InputSpec& spec, const InputEvidence& evidence,
                                          int64_t channels) {
  if (spec.integer) return convention("raw", channels, "the model takes whole numbers");
  return evidence.scaling ? from_own_scaling(*evidence.scaling, channels) : std::nullopt;
}

/// For a model that has recorded nothing about its input.
Preprocessing probed_range(const Network& network, const GraphPtr& graph, int input,
                           int64_t channels) {
  const bool starts_with_lambda =
      !graph->skipped.empty() && graph->skipped[0].type == "Lambda" &&
      std::ranges::all_of(graph->layers, [](const Layer& layer) { return layer.weights.empty(); });
  if (starts_with_lambda) {
    return guess("raw", channels, "it starts with a Lambda, which usually rescales the pixels");
  }
  // Photographs say nothing about a model of volumes.
  if (picture_axes(network.info().inputs[input])) {
    const Probe probe(network, graph, input);
    if (auto matched = from_mismatch(probe, channels)) return *matched;
    if (auto suited = from_biases(probe, network.info(), *graph, input, channels)) return *suited;
  }
  return guess("unit", channels, "nothing in the model shows its pixel range");
}

Preprocessing shown_by_model(const Network& network, const GraphPtr& graph, int input,
                             int64_t channels) {
  const ModelInfo& info = network.info();
  const InputEvidence evidence = examine_input(*graph, input);
  const auto recorded =
      evidence.statistics ? from_statistics(*evidence.statistics, channels) : std::nullopt;
  const auto written = convention_in_metadata(info, channels);
  std::optional<Preprocessing> range = proven_range(info.inputs[input], evidence, channels);
  if (!range && evidence.quantised) range = from_quantisation(*evidence.quantised, channels);
  if (!range && recorded && !recorded->guessed) range = recorded;
  if (written) return range.value_or(*written);
  if (auto known = convention_of_architecture(*graph, channels)) {
    // With a new head it may have been trained again, on any range.
    known->guessed = !has_imagenet_classes(*graph) && !(recorded && recorded->name == known->name);
    return range.value_or(*known);
  }
  if (!range) range = recorded ? *recorded : probed_range(network, graph, input, channels);

  if (channels != 3 || !picture_axes(info.inputs[input]) ||
      info.metadata.contains("Image.BitmapPixelFormat")) {
    return *range;
  }
  // Caffe's range comes with BGR, which the evidence for that range does not show.
  range->order_guessed = range->bgr || filters_suggest_bgr(graph, input, info.inputs[input]);
  return in_order(*range, range->order_guessed);
}

/// Applications hand an 8-bit input a picture's bytes. That is kept where it is the same range to
/// within rounding, and where a range that is only stated or guessed does not suit the input's at
/// all.
Preprocessing suited_to_levels(Preprocessing range, const InputSpec::Levels& levels,
                               bool is_stated) {
  const auto channels = std::ssize(range.mean);
  float distance = 0;
  for (int64_t c = 0; c < channels; ++c) {
    for (const float level : {0.F, 255.F}) {
      const float pixel = (level - levels.mean) / levels.std * range.std[c] + range.mean[c];
      distance = std::max(distance, std::abs(pixel - level));
    }
  }
  if (distance > 2 && (distance <= kLevelsAmiss || !(is_stated || range.guessed))) return range;
  if (distance > 2)
    range = {.name = "custom",
             .reason = "its quantised input has a code for each level of a pixel"};
  range.mean.assign(channels, levels.mean);
  range.std.assign(channels, levels.std);
  return range;
}

}  // namespace

Preprocessing inferred_preprocessing(const ModelState& model, const GraphPtr& graph, int input,
                                     int64_t channels, const std::optional<Preprocessing>& stated) {
  const InputSpec& spec = model.network.info().inputs[input];
  const auto shown = [&] { return shown_by_model(model.network, graph, input, channels); };
  const Preprocessing range =
      stated ? proven_range(spec, examine_input(*graph, input), channels).value_or(*stated)
             : model.pixel_ranges.get({input, channels}, shown);
  return spec.levels ? suited_to_levels(range, *spec.levels, stated.has_value()) : range;
}

}  // namespace cnnscope
