#include "api/viewer_run.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/filters.h"
#include "analysis/layer_sources.h"
#include "api/specimen_of.h"
#include "api/state.h"
#include "api/viewer_packet.h"
#include "cnnscope/figure.h"
#include "cnnscope/summary.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"

namespace cnnscope {
namespace {

using Json = nlohmann::json;

constexpr int64_t kThumbnailSide = 64;
constexpr int64_t kThumbnails = 8;
/// The strongest values of a layer with one position, drawn as bars.
constexpr int64_t kThumbnailBars = 256;
constexpr int64_t kPictureSide = 560;
/// The number, range, strength, sparsity and kind that go with each channel.
constexpr int64_t kBytesPerChannel = 21;
/// A filter is shown on this many weights at most: those of its first inputs.
constexpr int64_t kFilterWeights = 256;

/// Values with any number of spatial axes, seen as slices of (height, width, channels).
struct Slices {
  /// `spatial` is (spatial..., channels).
  explicit Slices(Tensor spatial) : values(std::move(spatial)), shape(values.shape()) {
    if (shape.size() < 3) shape.insert(shape.begin(), 3 - shape.size(), 1);
    count = element_count(shape, 0, rank_of(shape) - 3);
    shape.erase(shape.begin(), shape.end() - 3);
  }

  /// The nearest that there is.
  Tensor operator[](int64_t slice) const {
    const int64_t first = std::clamp<int64_t>(slice, 0, count - 1) * element_count(shape);
    return Tensor::borrow(shape, values.data() + first, std::make_shared<Tensor>(values));
  }
  Tensor middle() const { return (*this)[count / 2]; }

  Tensor values;
  Shape shape;
  int64_t count;
};

/// The batch's first item, without a copy.
Slices slices_of(const MapLayout& layout, const LayerValues& layer) {
  const auto batch = std::make_shared<Tensor>(layout.arranged(layer.stored));
  return Slices(
      Tensor::borrow({batch->shape().begin() + 1, batch->shape().end()}, batch->data(), batch));
}

/// The input as the model saw it, but from the original's pixels where it has more of them.
Picture shown_picture(const Backdrop& backdrop, int64_t slice) {
  Tensor pixels = Slices(backdrop.pixels)[slice];
  const Shape shape = pixels.shape();
  const int64_t side = std::max(shape[0], shape[1]);
  if (const Picture& original = backdrop.picture; original.samples) {
    const int64_t shown = std::min(kPictureSide, std::max({side, original.height, original.width}));
    pixels = picture_values(original, shape[2] < 3 ? 1 : 3, ceil_div(shape[0] * shown, side),
                            ceil_div(shape[1] * shown, side));
  }
  Picture rgb(pixels.shape()[0], pixels.shape()[1], 3);
  const int64_t channels = pixels.shape()[2];
  uint8_t* sample = rgb.row(0);
  for (int64_t first = 0; first < pixels.size(); first += channels) {
    for (int64_t c = 0; c < 3; ++c) {
      const float value = pixels.data()[first + (channels < 3 ? 0 : c)];
      *sample++ = value > 0 ? static_cast<uint8_t>(std::min(value + 0.5F, 255.0F)) : 0;
    }
  }
  return rgb;
}

void add_thumbnails(const MapLayout& layout, const LayerValues& layer, Packet& packet,
                    Json& entry) {
  const Slices slices = slices_of(layout, layer);
  const LayerStatistics statistics = measure_channels(slices.values);
  const bool is_vector = layout.positions == 1;
  entry["dead"] = is_vector ? 0
                            : std::ranges::count(statistics.channels, ChannelStatistics::Kind::dead,
                                                 &ChannelStatistics::kind);
  entry["nonFinite"] = statistics.nans + statistics.infinities;
  entry["thumbnails"] = packet.add(make_tiles(
      slices.middle(), strongest_channels(statistics, is_vector ? kThumbnailBars : kThumbnails),
      ceil_div(std::max(slices.shape[0], slices.shape[1]), kThumbnailSide)));
}

bool has_spatial_kernel(const Graph& graph, const Layer& layer) {
  const std::optional<ValueId> user = kernel_user(graph, layer);
  return user && graph[graph[*user].inputs[1]].shape.size() > 2;
}

Json describe_layers(const Job& job, const Summary& summary, const std::string& input) {
  const Graph& graph = *job.state().graph;
  const std::vector<std::vector<int>> sources = layer_sources(graph);
  Json layers = Json::array();
  for (const LayerSummary& layer : summary.layers) {
    const Layer& named = graph.layers[layers.size()];
    const MapLayout layout(graph, named.view);
    Json entry = {{"name", layer.name},
                  {"type", layer.type},
                  {"shape", layer.shape},
                  {"extents", layout.extents},
                  {"channels", layout.channels},
                  {"sources", sources[layers.size()]},
                  {"params", layer.params},
                  {"macs", layer.macs},
                  {"hasKernels", has_spatial_kernel(graph, named)}};
    if (const auto& field = layer.receptive_field; field && field->input == input) {
      entry["field"] = {
          {"size", field->size}, {"stride", field->stride}, {"padding", field->padding}};
    }
    layers.push_back(std::move(entry));
  }
  return layers;
}

Json describe_unit_field(const Region& field) {
  return {{"first", field.first}, {"size", field.size}};
}

void check_channel(const MapLayout& layout, int64_t channel, int64_t position) {
  if (channel < 0 || channel >= layout.channels || position < 0 || position >= layout.positions ||
      layout.batch == 0) {
    fail<UsageError>("this layer has no position {} in channel {}", position, channel);
  }
}

}  // namespace

Thinning::Thinning(const Shape& extents, int64_t all_channels, const Allowance& allowance) {
  const int64_t width = extents.empty() ? 1 : extents.back();
  const int64_t height = extents.size() < 2 ? 1 : extents.end()[-2];
  // A long, thin map is allowed the positions of a square one.
  const auto positions = [&] { return ceil_div(height, step) * ceil_div(width, step); };
  step = 1;
  while (positions() > allowance.side * allowance.side) ++step;
  const int64_t each = positions() + kBytesPerChannel;
  channels = std::min(all_channels, std::max(kThumbnails, allowance.bytes / each));
  bytes = channels * each;
}

ViewerRun::ViewerRun(const Model& model, Origin origin, const Labels& labels,
                     const std::filesystem::path& labels_file)
    : origin_(std::move(origin)),
      job_(model.prepare(origin_.inputs, origin_.options)),
      input_(specimen_of(job_, "").input),
      classes_(job_, labels, labels_file),
      tracer_(*job_.state().graph, input_) {
  const Specimen specimen = specimen_of(job_, "");
  backdrop_ = backdrop_of(job_, specimen);
  input_axes_ = specimen.layout.axes;
}

const Layer& ViewerRun::layer_at(int64_t layer) const {
  const std::vector<Layer>& layers = job_.state().graph->layers;
  if (layer < 0 || layer >= std::ssize(layers)) fail<UsageError>("there is no layer {}", layer);
  return layers[layer];
}

const std::string& ViewerRun::overview() const {
  const std::lock_guard lock(overview_mutex_);
  if (overview_.empty()) overview_ = make_overview();
  return overview_;
}

std::string ViewerRun::make_overview() const {
  const ThreadScope threads(origin_.options.threads);
  const Graph& graph = *job_.state().graph;
  const Summary summary = summarize(job_);
  Packet packet;
  Json layers = describe_layers(job_, summary, graph.inputs[input_].name);
  Json predictions = Json::array();
  job_.stream(job_.select({}), [&](const LayerValues& layer) {
    if (layer.stored.size() == 0) return;
    add_thumbnails({graph, graph.layers[layer.index].view}, layer, packet, layers[layer.index]);
    for (const Prediction& each : classes_.predict(layer, 0).value_or(Predictions()).top) {
      predictions.push_back({{"layer", layer.index},
                             {"index", each.index},
                             {"name", each.name()},
                             {"probability", each.probability}});
    }
  });
  Json skipped = Json::array();
  for (const Skipped& layer : summary.skipped) {
    skipped.push_back(
        {{"name", layer.name}, {"reason", layer.reason}, {"isCause", layer.is_cause}});
  }
  const Shape& pixels = backdrop_.pixels.shape();
  const Json picture = packet.add(shown_picture(backdrop_, Slices(backdrop_.pixels).count / 2));
  return packet.finish({{"id", origin_.id},
                        {"name", origin_.name},
                        {"model", summary.model},
                        {"format", summary.format},
                        {"params", summary.params},
                        {"macs", summary.macs},
                        {"batch", job_.batch()},
                        {"extents", Shape(pixels.begin(), pixels.end() - 1)},
                        {"channels", pixels.back()},
                        {"picture", picture},
                        {"preprocess", job_.preprocessing().name},
                        {"guessed", job_.preprocessing().guessed},
                        {"notes", job_.notes()},
                        {"layers", std::move(layers)},
                        {"predictions", std::move(predictions)},
                        {"skipped", std::move(skipped)}});
}

std::string ViewerRun::picture(int64_t slice) const {
  Packet packet;
  return packet.finish(packet.add(shown_picture(backdrop_, slice)));
}

LayerValues ViewerRun::values(int64_t layer) const {
  layer_at(layer);
  return recent_layers_.get(layer,
                            [&] { return job_.run(std::vector{static_cast<int>(layer)})[0]; });
}

std::string ViewerRun::maps(const LayerValues& layer, std::optional<int64_t> slice,
                            const Allowance& allowance) const {
  if (layer.stored.size() == 0) fail("layer '{}' has no values", layer.name);
  const ThreadScope threads(origin_.options.threads);
  const MapLayout layout(*job_.state().graph, layer_at(layer.index).view);
  const Slices slices = slices_of(layout, layer);
  const int64_t shown = std::clamp<int64_t>(slice.value_or(slices.count / 2), 0, slices.count - 1);
  const LayerStatistics statistics = measure_channels(slices.values);
  const Distribution distribution = measure_distribution(slices.values, statistics);
  const Thinning thinning(layout.extents, layout.channels, allowance);
  const Tiles tiles =
      make_tiles(slices[shown], strongest_channels(statistics, thinning.channels), thinning.step);
  std::vector<float> strength;
  std::vector<float> sparsity;
  std::string kinds;
  for (const int32_t channel : tiles.channels) {
    strength.push_back(channel_strength(statistics.channels[channel]));
    sparsity.push_back(distribution.sparsity[channel]);
    kinds.push_back(static_cast<char>(statistics.channels[channel].kind));
  }
  Packet packet;
  return packet.finish({{"tiles", packet.add(tiles)},
                        {"strength", packet.add(strength)},
                        {"sparsity", packet.add(sparsity)},
                        {"kinds", packet.add(kinds)},
                        {"histogram", distribution.histogram},
                        {"lowest", statistics.lowest},
                        {"highest", statistics.highest},
                        {"slice", shown},
                        {"slices", slices.count}});
}

std::optional<std::string> ViewerRun::kernels(int64_t layer, int64_t most_bytes) const {
  const Graph& graph = *job_.state().graph;
  if (!has_spatial_kernel(graph, layer_at(layer))) return std::nullopt;
  const ThreadScope threads(origin_.options.threads);
  const Filters found = filters(job_, static_cast<int>(layer)).value_or(Filters());
  const Shape& shape = found.kernel.shape();
  const int64_t inputs = shape.end()[-2];
  const int64_t outputs = shape.back();
  Shape merged(shape.begin(), shape.end() - 1);
  merged.back() *= outputs;
  const Tensor plane = Slices(found.kernel.reshaped(merged)).middle();
  const int64_t taps = plane.shape()[0] * plane.shape()[1];
  const auto side = static_cast<int64_t>(std::sqrt(std::max<int64_t>(kFilterWeights / taps, 4)));
  const int64_t kept_inputs = std::min(inputs, side * side);
  const int64_t kept = std::min(
      outputs, std::max(kThumbnails, most_bytes / (taps * kept_inputs + kBytesPerChannel)));

  // Each filter becomes a map with a row for each tap and a column for each input.
  Tensor rows({taps, kept_inputs, kept});
  for (int64_t row = 0; row < taps * kept_inputs; ++row) {
    const int64_t input = row % kept_inputs;
    const int64_t from = row / kept_inputs * inputs + (found.bgr ? inputs - 1 - input : input);
    std::copy_n(plane.data() + from * outputs, kept, rows.data() + row * kept);
  }
  std::vector<int32_t> numbers(kept);
  std::iota(numbers.begin(), numbers.end(), 0);
  Packet packet;
  return packet.finish({{"tiles", packet.add(make_tiles(rows, numbers))},
                        {"size", Shape(shape.begin(), shape.end() - 2)},
                        {"inputs", inputs},
                        {"outputs", outputs},
                        {"inColour", found.in_colour}});
}

std::string ViewerRun::probe(int64_t layer, int64_t channel, int64_t position) const {
  const View& view = layer_at(layer).view;
  const MapLayout layout(*job_.state().graph, view);
  check_channel(layout, channel, position);
  const float value =
      layout.arranged(values(layer).stored).data()[position * layout.channels + channel];
  const Box box = tracer_.behind(view, layout.position(position), channel);
  Region field;
  for (const int axis : input_axes_) {
    field.first.push_back(box[axis].first);
    field.size.push_back(box[axis].size());
  }
  return Packet().finish(
      {{"value", fmt::format("{}", value)}, {"field", describe_unit_field(field)}});
}

std::string ViewerRun::projection(const std::string& method, int64_t layer, int64_t channel,
                                  int64_t position) const {
  if (method != "deconvnet" && method != "guided") {
    fail<UsageError>("a projection's method is deconvnet or guided");
  }
  const ThreadScope threads(origin_.options.threads);
  const MapLayout layout(*job_.state().graph, layer_at(layer).view);
  check_channel(layout, channel, position);
  ExplainOptions options{method, layer_at(layer).name, {channel}};
  if (!layout.extents.empty()) options.at = {layout.position(position)};
  const Explanation explanation = explain(job_, options);
  Packet packet;
  return packet.finish({{"projection", packet.add(map_picture(explanation))},
                        {"patch", packet.add(input_picture(explanation))},
                        {"value", fmt::format("{}", explanation.units.at(0).activation)},
                        {"field", describe_unit_field(explanation.units.at(0).field)},
                        {"allZero", explanation.all_zero}});
}

std::string ViewerRun::class_map(int64_t scores, int64_t class_index) const {
  const Explanation explanation =
      explain(job_, {.class_index = class_index, .scores = layer_at(scores).name});
  Packet packet;
  return packet.finish(
      {{"tiles", packet.add(make_tiles(Slices(explanation.maps.at(0)).middle(), {0}))},
       {"layer", explanation.layer},
       {"allZero", explanation.all_zero}});
}

}  // namespace cnnscope
