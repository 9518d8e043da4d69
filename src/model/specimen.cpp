#include "model/specimen.h"

#include <algorithm>
#include <cmath>

#include "model/input_size.h"

namespace cnnscope {
namespace {

/// function(value, channel) of each value, with channels last.
template <class Function>
Tensor mapped_by_channel(const Tensor& values, const Function& function) {
  Tensor result(values.shape());
  const int64_t channels = values.shape().back();
  for (int64_t i = 0; i < values.size(); i += channels) {
    for (int64_t c = 0; c < channels; ++c) result.data()[i + c] = function(values.data()[i + c], c);
  }
  return result;
}

Tensor with_red_and_blue(const Tensor& values, bool swapped) {
  if (!swapped) return values;
  Tensor result(values.shape(), values.values());
  for (int64_t i = 0; i < result.size(); i += result.shape().back()) {
    std::swap(result.data()[i], result.data()[i + 2]);
  }
  return result;
}

/// An input of grey pictures may have no channel axis, and one of a single picture no batch axis.
MapLayout input_layout(const Network& network, const Graph& graph, int input, bool is_picture) {
  View view = graph.inputs[input].view;
  const auto axes = picture_axes(network.info().inputs[input]);
  if (!axes || (axes->channels < 0 && !is_picture)) return {graph, view};
  view.channel_axis = axes->channels;
  return {graph, view, {axes->height, axes->width}};
}

}  // namespace

Specimen::Specimen(const Network& network, GraphPtr graph, std::vector<Tensor> inputs, int input,
                   const Preprocessing* preprocessing, TraceCache& cache)
    : traces(cache),
      network(network),
      graph(std::move(graph)),
      inputs(std::move(inputs)),
      input(input),
      layout(input_layout(network, *this->graph, input, preprocessing != nullptr)) {
  if (preprocessing) {
    scaling = *preprocessing;
    return;
  }
  const auto [lowest, highest] = finite_range(this->inputs[input].values());
  const float step = highest > lowest ? 255 / (highest - lowest) : 255;
  scaling.mean.assign(layout.channels, -lowest * step);
  scaling.std.assign(layout.channels, step);
}

std::vector<Tensor> Specimen::inputs_with(Tensor value) const {
  std::vector<Tensor> changed = inputs;
  changed[input] = std::move(value);
  return changed;
}

Tensor Specimen::red_first(const Tensor& stored) const {
  return with_red_and_blue(layout.arranged(stored), scaling.bgr);
}

Tensor Specimen::to_pixels(const Tensor& stored) const {
  const auto unscaled = [&](float x, int64_t c) { return x * scaling.std[c] + scaling.mean[c]; };
  return with_red_and_blue(mapped_by_channel(layout.arranged(stored), unscaled), scaling.bgr);
}

Tensor Specimen::from_pixels(const Tensor& pixels) const {
  const auto scaled = [&](float x, int64_t c) { return (x - scaling.mean[c]) / scaling.std[c]; };
  return layout.stored(mapped_by_channel(with_red_and_blue(pixels, scaling.bgr), scaled));
}

Tensor Specimen::by_pixels(const Tensor& gradient) const {
  const auto chained = [&](float g, int64_t c) { return g / scaling.std[c]; };
  return with_red_and_blue(mapped_by_channel(layout.arranged(gradient), chained), scaling.bgr);
}

std::pair<float, float> finite_range(std::span<const float> values) {
  float lowest = INFINITY;
  float highest = -INFINITY;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  return lowest <= highest ? std::pair(lowest, highest) : std::pair(0.F, 0.F);
}

}  // namespace cnnscope
