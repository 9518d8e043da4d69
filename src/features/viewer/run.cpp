#include "features/viewer/run.h"

#include <algorithm>

#include "cnnscope/summary.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"
#include "features/viewer/inputs.h"
#include "features/viewer/packet.h"
#include "graph/gradient.h"
#include "graph/layer_sources.h"
#include "model/explain_context.h"
#include "model/read_input.h"
#include "render/slices.h"

namespace cnnscope {
namespace {

using Json = nlohmann::json;

constexpr int64_t kThumbnailSide = 64;
/// Of a map with one spatial axis.
constexpr int64_t kThumbnailLength = 256;
constexpr int64_t kThumbnails = 8;
/// The strongest values of a layer with one position, drawn as bars.
constexpr int64_t kThumbnailBars = 256;

void add_thumbnails(const Layout& layout, const LayerValues& layer, Packet& packet, Json& entry) {
  const Slices slices(layout, layer);
  const LayerStatistics statistics = measure_channels(slices.values);
  const bool is_vector = layout.positions == 1;
  entry.update(describe_faults(layout, statistics));
  const int64_t side = slices.shape[0] == 1 ? kThumbnailLength : kThumbnailSide;
  entry["thumbnails"] = packet.add(make_tiles(
      slices.middle(), strongest_channels(statistics, is_vector ? kThumbnailBars : kThumbnails),
      std::max<int64_t>(1, (std::max(slices.shape[0], slices.shape[1]) + side / 2) / side)));
}

Json describe_layers(const ViewerRun& run, const Summary& summary) {
  const Graph& graph = *run.feed().graph;
  const std::string& input = graph.inputs[run.input()].name;
  const std::vector<std::vector<int>> sources = written_sources(graph);
  std::vector<std::vector<bool>> reached;
  reached.reserve(graph.inputs.size());
  for (const NamedView& each : graph.inputs)
    reached.push_back(dependents_of(graph, each.view.value));
  const std::vector<bool> minor = run.feed().minor_layers();
  Json layers = Json::array();
  for (const LayerSummary& layer : summary.layers) {
    const Layer& named = graph.layers[layers.size()];
    const Layout layout = run.layout_of(named.view);
    Json entry = {{"name", layer.name},
                  {"module", named.module},
                  {"isMinor", static_cast<bool>(minor[layers.size()])},
                  {"type", layer.type},
                  {"shape", layer.shape},
                  {"extents", layout.extents},
                  {"channels", layout.channels},
                  {"sources", sources[layers.size()]},
                  {"params", layer.params},
                  {"macs", layer.macs},
                  {"hasValues", element_count(layer.shape) > 0},
                  {"hasKernels", run.has_kernels(std::ssize(layers))}};
    Json& inputs = entry["inputs"] = Json::array();
    for (size_t i = 0; i < reached.size(); ++i) {
      if (reached[i][named.view.value]) inputs.push_back(i);
    }
    if (layout.is_placed()) entry["covers"] = describe_cover(layout.grid, layout.to_input);
    if (const auto& field = layer.receptive_field;
        field && field->input == input && !layout.is_refolded()) {
      entry["field"] = {
          {"size", field->size}, {"stride", field->stride}, {"padding", field->padding}};
    }
    layers.push_back(std::move(entry));
  }
  return layers;
}

/// What can be clicked for a CAM: classes, boxes, or the classes of a mask. A layer of -1 is the
/// model's own answer.
Json describe_answer(const Feed& feed, const Answer& answer) {
  constexpr size_t kMostListed = 12;
  Json list = Json::array();
  const auto add = [&](int64_t layer, int64_t index, const std::string& name, double probability) {
    if (layer >= 0 || list.size() < kMostListed)
      list.push_back(
          {{"layer", layer}, {"index", index}, {"name", name}, {"probability", probability}});
  };
  for (const Predictions& output : answer.classes) {
    for (const Prediction& each : output.top) {
      add(&feed.layer(output.layer) - feed.graph->layers.data(), each.index,
          each.name() + (output.guessed ? " (a guess)" : ""), each.probability);
    }
  }
  for (const Detection& each : answer.has_undecoded_boxes ? answer.places : answer.boxes)
    add(-1, std::ssize(list), each.name(), each.score);
  for (const ClassArea& each : answer.areas) add(-1, each.index, each.name(), each.share);
  return list;
}

/// The job keeps only as much of each picture as the page shows. One with masks is shown as it is
/// fed.
Job prepared(const Model& model, const ViewerRun::Origin& origin) {
  std::vector<Input> inputs = origin.inputs;
  const std::vector<LayerInfo> places = model.inputs();
  for (const auto& [name, upload] : origin.uploads) {
    const std::string_view file = *upload;
    const auto place = std::ranges::find(places, name, &LayerInfo::name) - places.begin();
    const InputSpec& spec = ModelState::of(model).network.info().inputs[place];
    inputs.push_back(within(origin.names[place], [&] {
      return decoded_input(file, spec, origin.options.picture.pixels);
    }));
  }
  JobState job = JobState::of(model.prepare(inputs, origin.options));
  for (auto& [input, picture] : job.pictures)
    picture = job.feed.inputs[input].masks.empty() ? shown_picture(picture, job.feed.inputs[input])
                                                   : Picture();
  return std::move(job).into_job();
}

}  // namespace

ViewerRun::ViewerRun(const Model& model, Origin origin, Shared& shared)
    : origin_(std::move(origin)),
      traced_(shared.traced),
      job_(prepared(model, origin_)),
      input_(feed().input(origin_.shown).number),
      backdrop_(ExplainContext(job_, origin_.shown).backdrop()),
      head_(feed(), shared.names),
      tracer_(feed(), input_) {
  if (!head_.detector) require_fit(shared.names, head_.outputs);
}

const Layer& ViewerRun::layer_at(int64_t layer) const {
  const std::vector<Layer>& layers = feed().graph->layers;
  if (layer < 0 || layer >= std::ssize(layers)) fail<UsageError>("there is no layer {}", layer);
  return layers[layer];
}

const std::string& ViewerRun::overview() const {
  const std::lock_guard lock(overview_mutex_);
  if (overview_.empty()) overview_ = describe();
  return overview_;
}

std::string ViewerRun::describe(std::optional<int64_t> only) const {
  const ThreadScope threads(origin_.options.threads);
  const Graph& graph = *feed().graph;
  const Summary summary = summarize(job_);
  Packet packet;
  Json layers = describe_layers(*this, summary);
  const std::vector<ValueId> answering = head_.wanted();
  std::map<ValueId, Tensor> known;
  const auto add_predictions = [&](const LayerValues& layer) {
    const ValueId value = graph.layers[layer.index].view.value;
    if (std::ranges::count(answering, value) > 0) known[value] = layer.stored;
  };
  if (only) {
    layer_at(*only);
    std::vector<int> wanted;
    for (int layer = 0; layer < std::ssize(graph.layers); ++layer) {
      if (layer == *only || std::ranges::count(answering, graph.layers[layer].view.value) > 0)
        wanted.push_back(layer);
    }
    for (const LayerValues& layer : job_.run(wanted)) {
      add_predictions(layer);
      if (layer.index == *only) recent_layers_.get(*only, [&] { return layer; });
    }
  } else {
    job_.stream(job_.select({}), [&](const LayerValues& layer) {
      if (layer.stored.size() == 0) return;
      add_thumbnails(layout_of(graph.layers[layer.index].view), layer, packet, layers[layer.index]);
      add_predictions(layer);
    });
  }
  const JobState& state = JobState::of(job_);
  const Answer answer = head_.answer(state, 0, head_.complete(state, known));
  Json inputs = Json::array();
  for (const NamedView& input : graph.inputs) inputs.push_back(input.name);
  Json notes = Json::array();
  for (const Note& note : job_.notes()) notes.push_back(note.text);
  for (const Note& note : answer.notes) notes.push_back(note.text);
  Json skipped = Json::array();
  for (const Skipped& layer : summary.skipped) {
    skipped.push_back({{"name", layer.name},
                       {"type", layer.type},
                       {"reason", layer.reason},
                       {"isCause", layer.is_cause}});
  }
  const Shape& pixels = backdrop_.pixels.shape();
  const Json picture = add_input(packet, backdrop_, Slices(backdrop_.pixels).count / 2);
  return packet.finish({{"id", origin_.id},
                        {"name", origin_.names[input_]},
                        {"model", summary.model},
                        {"format", summary.format},
                        {"params", summary.params},
                        {"macs", summary.macs},
                        {"hasThumbnails", !only},
                        {"inputs", std::move(inputs)},
                        {"input", input_},
                        {"batch", job_.batch()},
                        {"extents", Shape(pixels.begin(), pixels.end() - 1)},
                        {"channels", pixels.back()},
                        {"picture", picture},
                        {"preprocess", job_.preprocessing().name},
                        {"guessed", job_.preprocessing().has_guess()},
                        {"notes", std::move(notes)},
                        {"layers", std::move(layers)},
                        {"predictions", describe_answer(feed(), answer)},
                        {"skipped", std::move(skipped)}});
}

std::string ViewerRun::picture(int64_t slice) const {
  Packet packet;
  return packet.finish(add_input(packet, backdrop_, slice));
}

LayerValues ViewerRun::values(int64_t layer) const {
  layer_at(layer);
  return recent_layers_.get(layer,
                            [&] { return job_.run(std::vector{static_cast<int>(layer)})[0]; });
}

}  // namespace cnnscope
