#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/recent.h"
#include "features/scan/figures.h"
#include "features/scan/projector.h"
#include "features/scan/sources.h"
#include "model/receptive_field.h"

// The second pass, which goes back to the pictures that won.
namespace cnnscope {

/// Nothing for "none". Throws UsageError for an unknown method.
std::optional<Rule> scan_rule(const std::string& method);

/// A scan with its model.
struct ScanContext {
  ScanContext(const Model& model, const Scan& made, const ScanDrawing& drawing);

  const View& view(const ScannedLayer& layer) const;
  /// The pixels that can change a hit's value.
  Region field(const ScannedLayer& layer, int64_t position) const;
  /// The part of that box within a square of this side around the position's centre, if it has one.
  Region patch(const ScannedLayer& layer, int64_t position, Region box, int64_t side) const;
  /// As the model was shown it, and shared with other callers. Throws if the file has changed.
  Tensor pixels_of(int32_t picture, Shape* own_size = nullptr) const;
  std::vector<Tensor> inputs_for(const Tensor& pixels) const {
    return scan_inputs(feed, Tensor(pixels.shape(), pixels.values()));
  }

  const Scan& scan;
  std::string method;
  Feed feed;
  std::vector<int> numbers;
  FieldTracer tracer;
  std::vector<std::optional<ReceptiveField>> fields;
  std::optional<Output> output;
  /// For each of the scan's layers.
  std::vector<Layout> layouts;
  /// Pixels, with the picture's own size. Many channels have the same best pictures.
  mutable Recent<int32_t, std::pair<Tensor, Shape>> recent_pictures;
};

/// At most so many, at even steps.
template <class Item>
std::vector<Item> spread_sample(const std::vector<Item>& all, size_t most) {
  std::vector<Item> sample(std::min(all.size(), most));
  for (size_t i = 0; i < sample.size(); ++i)
    sample[i] = all[(2 * i + 1) * all.size() / (2 * sample.size())];
  return sample;
}

/// The mistakes that their figure shows.
std::vector<int32_t> drawn_mistakes(const Scan& scan, const Evaluation& evaluation);
Figure draw_mistakes(const ScanContext& context, const Evaluation& evaluation);
Figure draw_class_cams(const ScanContext& context, const Evaluation& evaluation);
Figure draw_shortcut(const ScanContext& context, const Evaluation& evaluation,
                     const Shortcut& shortcut);

/// Cuts out and projects the hits of one layer. It uses the caller's ThreadScope.
class LayerEvidence {
 public:
  LayerEvidence(const ScanContext& context, const ScannedLayer& layer);

  /// The channels with the highest values, but for dead ones. By default, as many as are cheap.
  std::vector<int64_t> strongest(std::optional<int64_t> count) const;
  /// Throws if a picture is no longer as it was.
  std::vector<Evidence> of_channel(int64_t channel) const;
  /// `on_hits` hears how many more are done. A picture that is no longer as it was leaves gaps.
  ScanSheet draw(std::span<const int64_t> channels,
                 const std::function<void(int64_t)>& on_hits) const;

 private:
  /// Throws UsageError where the layer has no such channel.
  std::span<const Hit> hits(int64_t channel) const;

  Evidence examine(const Tensor& pixels, int64_t channel, const Hit& hit) const;

  const ScanContext& context_;
  const ScannedLayer& layer_;
  std::optional<UnitProjector> projector_;
};

}  // namespace cnnscope
