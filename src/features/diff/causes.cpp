// Names the cause of a piece's error. Each possible one is given the error that it would make by
// itself, and the largest is named if that is a fair part of the whole.
#include "features/diff/causes.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/shape.h"
#include "core/text.h"
#include "features/diff/clues.h"
#include "features/diff/text.h"
#include "model/statistics.h"

namespace cnnscope::diffing {
namespace {

struct Cause {
  double error = 0;
  std::string name = {};
  std::string evidence = {};
};

float peak_of(const Tensor& values) {
  const auto [lowest, highest] = finite_range(values);
  return std::max(-lowest, highest);
}

/// The largest value, if along some axis each column holds either pixels or probabilities.
float peak_of_boxes_beside_scores(const Tensor& values) {
  constexpr float kFewestPixels = 8;
  const Shape strides = strides_of(values.shape());
  for (int axis = 0; axis < values.rank(); ++axis) {
    std::vector<float> peaks(values.shape()[axis]);
    for (int64_t i = 0; i < values.size(); ++i) {
      float& peak = peaks[i / strides[axis] % std::ssize(peaks)];
      peak = std::max(peak, std::abs(values.data()[i]));
    }
    const auto pixels = std::ranges::count_if(peaks, [](float x) { return x > kFewestPixels; });
    const auto scores = std::ranges::count_if(peaks, [](float x) { return x > 0 && x <= 1; });
    const auto empty = std::ranges::count(peaks, 0.F);
    if (pixels >= 4 && scores > 0 && pixels + scores + empty == std::ssize(peaks))
      return std::ranges::max(peaks);
  }
  return 0;
}

/// Where one of these layers has weights that float16 cannot hold.
std::string weights_past_float16(const Graph& graph, const std::set<int>& layers) {
  constexpr float kSmallestNormal = 0x1p-14F;
  for (const int layer : layers) {
    for (const Weight& weight : graph.layers[layer].weights) {
      const float peak = peak_of(weight.values->tensor());
      if (peak > kLargestFloat16)
        return fmt::format("'{}' reaches {:.3g}, and float16 ends at 65504", weight.name, peak);
      if (peak > 0 && peak < kSmallestNormal / 16)
        return fmt::format("'{}' is at most {:.2g}, where float16 has few digits", weight.name,
                           peak);
    }
  }
  return "";
}

}  // namespace

bool has_float16_kernels(const Graph& graph) {
  constexpr int64_t kSampled = 256;
  uint32_t bits = 0;
  for (const ValueId id : convolutions_in(graph)) {
    const KernelWeights kernel(graph, id);
    for (int64_t i = 0; i < kSampled; ++i)
      bits |= std::bit_cast<uint32_t>(
          kernel.at(i % kernel.taps, i / 2 % kernel.inputs, i / 3 % kernel.outputs));
  }
  // It has 10 of float32's 23 bits of fraction. Small integers and bfloat16 use only 7.
  return (bits & 0x1FFFU) == 0 && (bits & 0xE000U) != 0;
}

void Symptoms::StepUse::add(const Tensor& values, const Quantizer& quantizer, bool may_rectify) {
  const IntegerCodes codes = quantizer.codes.value();
  const float least = codes.decoded(quantizer.lowest);
  const float most = codes.decoded(quantizer.highest);
  for (float x : values.values()) {
    if (may_rectify && quantizer.rectifies) x = std::max(x, 0.F);
    if (x == 0 || !std::isfinite(x)) continue;
    const float kept = std::min(std::max(x, least), most);
    const double lost = x - std::rint(kept / codes.scale) * codes.scale;
    const bool is_outside = std::abs(x - kept) > codes.scale;
    (is_outside ? clipped : rounded) += lost * lost;
    whole += static_cast<double>(x) * x;
    outside += is_outside ? 1 : 0;
    ++not_zero;
    lowest = std::min(lowest, x);
    highest = std::max(highest, x);
  }
  count += values.size();
}

Symptoms::Symptoms(const Piece& piece, bool in_float16, bool near_boxes)
    : piece_(piece),
      in_float16_(in_float16),
      near_boxes_(near_boxes),
      uses_(piece.quantizers.size()) {}

void Symptoms::add(const Piece::Result& result) {
  for (size_t i = 0; i < uses_.size(); ++i) {
    const bool is_from_a = piece_.ends_quantized && i + 1 == uses_.size();
    uses_[i].add(result.unrounded[i], piece_.quantizers[i], !is_from_a);
  }
  // Only a step of this size or more can harm a probability.
  const auto is_coarse = [](const Quantizer& each) { return each.codes->scale > 1.F / 32; };
  if (near_boxes_ && box_peak_ == 0 && std::ranges::any_of(piece_.quantizers, is_coarse))
    box_peak_ = peak_of_boxes_beside_scores(result.ours);
  const float peak = in_float16_ ? peak_of(result.theirs) : 0;
  overflows_ = peak > kLargestFloat16;
  peak_ = std::max(peak_, peak);
}

void Symptoms::diagnose(const Pairing& pairing, const std::vector<ConvolutionMatch>& convolutions,
                        const std::set<int>& layers, Culprit& culprit) const {
  // Eight bits leave an error of a percent or two, which is no fault.
  constexpr double kUsualError = 0.03;
  constexpr double kFewSteps = 32;
  // A kernel's error may be this many times larger in its results.
  constexpr double kMagnified = 4;
  constexpr double kFairPart = 0.3;
  std::vector<Cause> causes(1);
  if (peak_ > kLargestFloat16) {
    causes.push_back(
        {kIncomparable, "float16's range",
         fmt::format("values reach {:.3g}, and are infinite wherever B is computed in float16",
                     peak_)});
  }
  if (in_float16_ && culprit.error > kUsualError / 10) {
    const std::string evidence = weights_past_float16(*pairing.a.graph, layers);
    if (!evidence.empty()) causes.push_back({kIncomparable, "float16's range", evidence});
  }
  double unexplained = culprit.error * culprit.error;
  for (size_t i = 0; i < uses_.size(); ++i) {
    const StepUse& use = uses_[i];
    const Quantizer& quantizer = piece_.quantizers[i];
    const IntegerCodes codes = quantizer.codes.value();
    if (use.whole == 0) continue;
    const bool is_last = piece_.ends_quantized && i + 1 == uses_.size();
    if (is_last) unexplained -= (use.clipped + use.rounded) / use.whole;
    const char* values = is_last ? "values" : "values on the way in";
    if (box_peak_ > 0 && codes.scale * (quantizer.highest - quantizer.lowest) > box_peak_ / 2) {
      causes.push_back({kIncomparable, "one scale for boxes and scores",
                        fmt::format("boxes reach {:.0f}, so scores from 0 to 1 get steps of {:.2g}",
                                    box_peak_, codes.scale)});
    }
    causes.push_back(
        {std::sqrt(use.clipped / use.whole), "clipping",
         fmt::format("{} run from {:.3g} to {:.3g}, and {} are outside B's {:.3g} to {:.3g}",
                     values, use.lowest, use.highest, percent_label(1.0 * use.outside / use.count),
                     codes.decoded(quantizer.lowest), codes.decoded(quantizer.highest))});
    Cause& rounding = causes.emplace_back(Cause{std::sqrt(use.rounded / use.whole)});
    const double steps =
        std::rint(use.highest / codes.scale) - std::rint(use.lowest / codes.scale) + 1;
    const double typical = std::sqrt(use.whole / use.not_zero) / codes.scale;
    if (steps <= kFewSteps) {
      rounding.evidence = fmt::format("{} span {} of B's {} steps", values, steps,
                                      quantizer.highest - quantizer.lowest + 1);
    } else if (typical < kFewSteps / 2 && std::max(rounding.error, culprit.effect) > kUsualError) {
      rounding.evidence =
          fmt::format("{} reach {:.3g}, but a typical one is only {:.2g} steps from zero", values,
                      std::max(-use.lowest, use.highest), typical);
    }
    if (!rounding.evidence.empty()) rounding.name = "few steps in use";
  }
  unexplained = std::sqrt(std::max(unexplained, 0.0));
  const Graph& a = *pairing.a.graph;
  const Graph& b = *pairing.b.graph;
  std::vector<ConvolutionMatch> own = convolutions;
  std::erase_if(own, [&](const ConvolutionMatch& match) {
    return !std::ranges::binary_search(piece_.nodes, match.b);
  });
  for (const ConvolutionMatch& match : own) {
    const std::optional<RoundedKernel> rounded = rounding_of({a, match.a}, {b, match.b});
    const std::vector<std::string> clues = convolution_clues(a, b, match, culprit.layer.name);
    // Rounding is the last clue. Kernels that are taken together may make up for each other.
    if (own.size() == 1 && clues.size() > (rounded && rounded->misfit >= kSameKernel ? 1 : 0))
      causes.push_back({unexplained, kChangedLayer, clues[0]});
    if (!rounded || rounded->misfit < kUsualError / 3) continue;
    causes.push_back(
        {std::min(unexplained, kMagnified * rounded->misfit), "coarse weights",
         fmt::format("rounding changes them by {}, and a typical filter has {}",
                     percent_label(rounded->misfit), counted(rounded->levels, "level"))});
  }
  const Cause& cause = *std::ranges::max_element(causes, {}, &Cause::error);
  if (cause.error < kFairPart * culprit.error) return;
  culprit.cause = cause.name;
  culprit.evidence = cause.evidence;
}

}  // namespace cnnscope::diffing
