// What is worth a user's attention in a scan.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "core/shape.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/scan/tally.h"
#include "model/statistics.h"
#include "ops/convolution.h"

namespace cnnscope {
namespace {

using FindingPlaces = std::vector<Finding::Place>;

/// Fewer values than this show nothing about a channel's spread or its likeness to another.
constexpr int64_t kFewestValues = 16;

template <class Test>
std::vector<int64_t> channels_where(int64_t count, const Test& holds) {
  std::vector<int64_t> channels;
  for (int64_t c = 0; c < count; ++c) {
    if (holds(c)) channels.push_back(c);
  }
  return channels;
}

/// The layers in which holds(layer, channel) for some channel.
template <class Test>
FindingPlaces places_where(const Scan& scan, const Test& holds) {
  FindingPlaces places;
  for (const ScannedLayer& layer : scan.layers) {
    const int64_t count = std::ssize(layer.channels);
    auto channels = channels_where(count, [&](int64_t c) { return holds(layer, c); });
    if (channels.empty()) continue;
    places.push_back({layer.name, fmt::format("{} of {}", channels.size(), count), channels});
  }
  return places;
}

/// Each channel's sketch around its mean, at length 1, so that products are correlations.
struct Directions {
  explicit Directions(const ScannedLayer& layer)
      : rows(Tensor::filled({std::ssize(layer.channels), kSketchBuckets}, 0)),
        observations(layer.channels.size()) {
    const size_t width = layer.channels.size() + 1;
    for (size_t c = 0; c < layer.channels.size(); ++c) {
      const ChannelTally& tally = layer.channels[c];
      // Around a mean that is far larger than the spread, the sums hold only rounding.
      const bool varies = tally.variance() > 1e-8 * tally.mean * tally.mean;
      if (!varies || tally.count - tally.zeros < kFewestValues) continue;
      std::array<double, kSketchBuckets> centred{};
      double second = 0;
      double fourth = 0;
      for (size_t b = 0; b < centred.size(); ++b) {
        centred[b] = layer.sketch[b * width + c] - tally.mean * layer.sketch[(b + 1) * width - 1];
        const double square = centred[b] * centred[b];
        second += square;
        fourth += square * square;
      }
      const double buckets = second * second / fourth;
      if (!std::isfinite(buckets)) continue;
      // That count comes to a third of the number of Gaussian observations. But no more buckets
      // than a picture has signs may mean that one picture dominates the channel.
      const double each = buckets > kernels::kScanSigns ? 3 : 2;
      observations[c] = std::clamp<double>(each * buckets, kernels::kScanSigns, kSketchBuckets);
      for (size_t b = 0; b < centred.size(); ++b) {
        rows.data()[c * kSketchBuckets + b] = static_cast<float>(centred[b] / std::sqrt(second));
      }
    }
  }

  /// Whether the true correlation is above 0.95 by four standard errors, in Fisher's measure.
  bool proves_alike(int64_t a, int64_t b, double correlation) const {
    if (correlation < 0.98) return false;
    const double error = 1 / std::sqrt(std::min(observations[a], observations[b]) - 3);
    return correlation > std::tanh(std::atanh(0.95) + 4 * error);
  }

  Tensor rows;
  std::vector<double> observations;
};

Finding::Place duplicates_in(const ScannedLayer& layer) {
  // Each pair is compared, which would take minutes in a flattened map.
  constexpr int64_t kMostCompared = 16384;
  constexpr int64_t kBand = 128;
  Finding::Place place{layer.name};
  const int64_t count = std::ssize(layer.channels);
  if (count > kMostCompared) return place;
  const Directions directions(layer);
  const Tensor columns = transposed(directions.rows, {1, 0});
  for (int64_t first = 0; first < count; first += kBand) {
    const int64_t end = std::min(first + kBand, count);
    const Tensor band = Tensor::borrow({end - first, kSketchBuckets},
                                       directions.rows.data() + first * kSketchBuckets);
    const Tensor correlations = evaluate(prim::MatMul(), std::array{band, columns});
    for (int64_t c = first; c < end; ++c) {
      const float* with = correlations.data() + (c - first) * count;
      int64_t earlier = 0;
      while (earlier < c && !directions.proves_alike(c, earlier, with[earlier])) ++earlier;
      if (earlier == c) continue;
      place.channels.push_back(c);
      place.originals.push_back(earlier);
    }
  }
  place.text = fmt::format("{} of {}", place.channels.size(), count);
  return place;
}

/// Natural pictures of another kind move a few channels a little. A wrong pixel range or stale
/// statistics move many, or some by far.
Finding::Place drift_in(const ScannedNormalization& layer) {
  const int64_t count = std::ssize(layer.channels);
  // Stands for the layer's epsilon, so that a channel that training switched off does not count.
  const double floor =
      1e-5 + 1e-3 * std::reduce(layer.variance.begin(), layer.variance.end(), 0.0) / count;
  std::vector<double> shifts(count);
  std::vector<double> spreads(count, 1);
  for (int64_t c = 0; c < count; ++c) {
    if (layer.channels[c].count < kFewestValues || !std::isfinite(layer.mean[c] + floor)) continue;
    const double expected = std::max<double>(layer.variance[c], 0) + std::abs(floor);
    shifts[c] = std::abs(layer.channels[c].mean - layer.mean[c]) / std::sqrt(expected);
    spreads[c] = std::sqrt((layer.channels[c].variance() + std::abs(floor)) / expected);
  }
  const auto moved = channels_where(
      count, [&](int64_t c) { return shifts[c] > 1 || spreads[c] > 2.5 || spreads[c] < 0.4; });
  const auto is_far = [&](int64_t c) { return shifts[c] > 5 || spreads[c] > 10; };
  if (3 * std::ssize(moved) < count && std::ranges::none_of(moved, is_far)) return {};
  const auto median = [&](std::vector<double> values) {
    for (size_t i = 0; i < moved.size(); ++i) values[i] = values[moved[i]];
    values.resize(moved.size());
    std::ranges::sort(values);
    return values[values.size() / 2];
  };
  return {layer.name,
          fmt::format("{} of {}, typically {:.2g} deviations off at {:.3g} times the spread",
                      moved.size(), count, median(shifts), median(spreads)),
          moved};
}

template <class Layers, class Look>
FindingPlaces places_in(const Layers& layers, const Look& look) {
  FindingPlaces places(layers.size());
  parallel_for(std::ssize(layers), [&](int64_t i) { places[i] = look(layers[i]); });
  std::erase_if(places, [](const Finding::Place& place) { return place.channels.empty(); });
  return places;
}

}  // namespace

std::vector<Finding> Scan::findings() const {
  const int64_t pictures = data.count(ScanPicture::State::scanned);
  std::vector<Finding> found;
  found.reserve(shortcuts.size());
  for (const Shortcut& shortcut : shortcuts) found.push_back(shortcut.finding(evaluation()));
  const auto about_channels = [&](const char* kind, std::string_view title, FindingPlaces places,
                                  const std::string& meaning) {
    int64_t count = 0;
    for (const Finding::Place& place : places) count += std::ssize(place.channels);
    if (count == 0) return;
    found.push_back({kind,
                     fmt::format("{} in {}: {}", counted(count, title),
                                 counted(std::ssize(places), "layer"), meaning),
                     std::move(places)});
  };
  const auto is_broken = [&](const ScannedLayer& layer, int64_t c) {
    return layer.channels[c].count / element_count(layer.extents) < pictures;
  };
  const auto is_constant = [&](const ScannedLayer& layer, int64_t c) {
    const ChannelTally& tally = layer.channels[c];
    return tally.count >= kFewestValues && !layer.is_dead(c) &&
           ChannelJudge(layer.channels).kind_of(tally) == ChannelStatistics::Kind::constant;
  };
  about_channels("non_finite", "broken channel", places_where(*this, is_broken),
                 "NaN or infinite values, which the statistics leave out");
  about_channels("dead", "dead channel", places_where(*this, std::mem_fn(&ScannedLayer::is_dead)),
                 fmt::format("never above zero on {}", counted(pictures, "picture")));
  about_channels("constant", "constant channel", places_where(*this, is_constant),
                 "one value everywhere");
  about_channels("duplicate", "near-duplicate channel", places_in(layers, duplicates_in),
                 "correlated 0.98 or more with an earlier one");

  if (FindingPlaces far = places_in(normalizations, drift_in); !far.empty()) {
    found.push_back(
        {"normalization",
         fmt::format("{} of {} with statistics far from this data. Check the "
                     "preprocessing, or estimate them again",
                     far.size(), counted(std::ssize(normalizations), "BatchNormalization")),
         std::move(far)});
  }
  return found;
}

}  // namespace cnnscope
