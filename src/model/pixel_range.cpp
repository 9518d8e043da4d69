#include "model/pixel_range.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "model/conventions.h"
#include "model/input_evidence.h"

namespace cnnscope {
namespace {

constexpr const char* kConventions[] = {"unit", "raw", "signed", "caffe", "torch"};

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

/// The convention whose black and white lie at the ends of a quantised input's range.
std::optional<Preprocessing> from_quantisation(const InputRange& range, int64_t channels) {
  for (const char* name : kConventions) {
    Preprocessing candidate = convention(name, channels);
    const auto pixel = [&](double value) { return value * candidate.std[0] + candidate.mean[0]; };
    // Calibration pictures need not reach either end, and the colours' means differ.
    if (std::abs(pixel(range.lowest)) > 40 || std::abs(pixel(range.highest) - 255) > 40) continue;
    candidate.reason = fmt::format("the model quantises its input from {:.3g} to {:.3g}",
                                   range.lowest, range.highest);
    return candidate;
  }
  return {};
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

}  // namespace

Preprocessing inferred_preprocessing(const ModelState& model, const GraphPtr& graph, int input,
                                     int64_t channels, const std::optional<Preprocessing>& stated) {
  const ModelInfo& info = model.network.info();
  if (info.inputs[input].integer) {
    return convention("raw", channels, "the model takes whole numbers");
  }
  const InputEvidence evidence = examine_input(*graph, input);
  if (evidence.scaling) {
    if (auto own = from_own_scaling(*evidence.scaling, channels)) return *own;
  }
  if (stated) return *stated;
  if (evidence.quantised) {
    if (auto spanned = from_quantisation(*evidence.quantised, channels)) return *spanned;
  }
  const auto recorded =
      evidence.statistics ? from_statistics(*evidence.statistics, channels) : std::nullopt;
  if (recorded && !recorded->guessed) return *recorded;
  if (auto written = convention_in_metadata(info, channels)) return *written;
  if (auto known = convention_of_architecture(*graph, channels)) return *known;
  if (recorded) return *recorded;
  Preprocessing guess = convention("unit", channels, "nothing in the model shows its pixel range");
  guess.guessed = true;
  return guess;
}

}  // namespace cnnscope
