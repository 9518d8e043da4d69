// The viewer's answers about the whole network: its layers' facts, and their thumbnails.
#include <algorithm>

#include "cnnscope/summary.h"
#include "core/shape.h"
#include "features/viewer/inputs.h"
#include "features/viewer/packet.h"
#include "features/viewer/run.h"
#include "graph/gradient.h"
#include "graph/layer_sources.h"
#include "graph/terms.h"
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

/// Shows `channels`, after choosing the strongest if there are none.
Json add_thumbnails(Packet& packet, const Layout& layout, const LayerValues& layer,
                    std::vector<int32_t>& channels) {
  const Slices slices(layout, layer);
  const LayerStatistics statistics = measure_channels(slices.values);
  const bool is_vector = layout.positions == 1;
  if (is_vector || channels.empty())
    channels = strongest_channels(statistics, is_vector ? kThumbnailBars : kThumbnails);
  const int64_t side = slices.shape[0] == 1 ? kThumbnailLength : kThumbnailSide;
  Json entry = describe_faults(layout, statistics);
  entry["thumbnails"] = packet.add(make_tiles(
      slices.middle(), channels,
      std::max<int64_t>(1, (std::max(slices.shape[0], slices.shape[1]) + side / 2) / side)));
  return entry;
}

Json describe_windows(const Graph& graph, const Layer& layer) {
  Json windows = Json::array();
  for (const LayerWindow& each : layer_windows(graph, layer)) {
    Json entry = {{"groups", each.groups}, {"transposed", each.transposed}};
    for (const WindowAxis& axis : each.window) {
      entry["size"].push_back(axis.size);
      entry["stride"].push_back(axis.stride);
      entry["dilation"].push_back(axis.dilation);
      entry["padding"].push_back(Json::array({axis.pad_begin, axis.pad_end}));
    }
    windows.push_back(std::move(entry));
  }
  return windows;
}

/// The grid of places that attend, for a layer with attention between places of a picture.
std::optional<Json> describe_queries(const Positions& positions, const Layer& layer) {
  for (ValueId id = layer.first_node; id < layer.end_node; ++id) {
    if (!is_softmax(positions.graph()[id])) continue;
    const std::vector<Places> sides = positions.of(id);
    const std::optional<Cells> cells = sides.size() == 2 ? Cells::of(sides[0]) : std::nullopt;
    if (!cells || cells->extents.size() != 3) continue;
    const Shape grid(cells->extents.begin() + 1, cells->extents.end());
    return Json{{"grid", grid},
                {"covers", describe_cover(grid, std::span(cells->to_input).subspan(1))}};
  }
  return {};
}

Json describe_layers(const ViewerRun& run, const Summary& summary, const Scan* scan) {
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
                  {"hasKernels", run.has_kernels(std::ssize(layers))},
                  {"windows", describe_windows(graph, named)}};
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
    if (const auto queries = describe_queries(*run.feed().inputs[run.input()].positions, named))
      entry["queries"] = *queries;
    if (scan && std::ranges::count(scan->layers, layer.name, &ScannedLayer::name) > 0)
      entry["isScanned"] = true;
    layers.push_back(std::move(entry));
  }
  return layers;
}

/// The page has a menu for the preprocessing, so its note does not send the user to an option.
Json describe_notes(const Feed& feed, std::vector<Note> notes) {
  Json list = Json::array();
  for (Note& note : notes) {
    for (const InputFeed& input : feed.inputs) {
      Preprocessing plain = input.preprocessing;
      const std::string advice = plain.describe();
      if (!std::exchange(plain.guessed, false)) continue;
      if (const size_t at = note.text.find(advice); at != std::string::npos)
        note.text.replace(at, advice.size(), "only a guess: " + plain.describe());
    }
    list.push_back({{"text", note.text}, {"warns", note.kind != Note::Kind::info}});
  }
  return list;
}

Json describe_skipped(const Summary& summary) {
  Json skipped = Json::array();
  for (const Skipped& layer : summary.skipped) {
    skipped.push_back({{"name", layer.name},
                       {"type", layer.type},
                       {"reason", layer.reason},
                       {"isCause", layer.is_cause}});
  }
  return skipped;
}

}  // namespace

ViewerRun::NodeValues ViewerRun::stream_thumbnails(Packet& packet, std::span<const int> layers,
                                                   ThumbnailChannels& channels,
                                                   Json& entries) const {
  const Graph& graph = *feed().graph;
  const std::vector<ValueId> answering = head_.wanted();
  std::vector<int> wanted;
  for (int i = 0; i < std::ssize(graph.layers); ++i) {
    if (std::ranges::count(layers, i) + std::ranges::count(answering, graph.layers[i].view.value))
      wanted.push_back(i);
  }
  NodeValues known;
  job_.stream(wanted, [&](const LayerValues& layer) {
    const View& view = graph.layers[layer.index].view;
    if (std::ranges::count(answering, view.value) > 0) known[view.value] = layer.stored;
    if (layer.stored.size() == 0) return;
    entries[layer.index].update(
        add_thumbnails(packet, layout_of(view), layer, channels[layer.index]));
  });
  return head_.complete(JobState::of(job_), known);
}

const std::string& ViewerRun::overview() const {
  const std::lock_guard lock(overview_mutex_);
  if (overview_.empty()) overview_ = describe();
  return overview_;
}

std::string ViewerRun::describe(std::optional<int64_t> only) const {
  const Summary summary = summarize(job_);
  Packet packet;
  Json layers = describe_layers(*this, summary, shared_.scan ? &*shared_.scan : nullptr);
  const NodeValues known =
      only ? run_for(*only) : stream_thumbnails(packet, job_.select({}), thumbnails_, layers);
  const Answer answer = read_answer(known);
  std::vector<Note> notes = job_.notes();
  notes.insert(notes.end(), answer.notes.begin(), answer.notes.end());
  Json inputs = Json::array();
  for (const NamedView& input : feed().graph->inputs) inputs.push_back(input.name);
  const Shape& pixels = backdrop_.pixels.shape();
  Json run = {{"id", origin_.id},
              {"name", origin_.names[input_]},
              {"model", summary.model},
              {"format", summary.format},
              {"params", summary.params},
              {"macs", summary.macs},
              {"hasThumbnails", !only},
              {"hasScan", shared_.scan.has_value()},
              {"inputs", std::move(inputs)},
              {"input", input_},
              {"batch", job_.batch()},
              {"extents", Shape(pixels.begin(), pixels.end() - 1)},
              {"channels", pixels.back()},
              {"picture", add_input(packet, backdrop_, Slices(backdrop_.pixels).count / 2)},
              {"preprocess", job_.preprocessing().name},
              {"guessed", job_.preprocessing().has_guess()},
              {"notes", describe_notes(feed(), std::move(notes))},
              {"layers", std::move(layers)},
              {"classes", describe_classes(known)},
              {"skipped", describe_skipped(summary)}};
  if (shows_main_input() && backdrop_.size.size() == 2) {
    std::vector<Affine> to_input = backdrop_.to_picture;
    for (Affine& each : to_input) each = each.inverse();
    run["original"] = {{"size", backdrop_.size},
                       {"covers", describe_cover(backdrop_.size, to_input)}};
  }
  run.update(add_answer(packet, answer));
  return packet.finish(run);
}

std::string ViewerRun::outcome(const ViewerRun& unchanged, const QueryReader& query) const {
  Packet packet;
  Json outcome = Json::object();
  NodeValues known;
  if (query.has("thumbnails")) {
    // The same channels as before, so that the rows hold still.
    unchanged.overview();
    ThumbnailChannels channels = unchanged.thumbnails_;
    Json& entries = outcome["layers"] = std::vector(feed().layers().size(), Json::object());
    const std::vector<int64_t> layers = query.numbers("thumbnails");
    known = stream_thumbnails(packet, std::vector<int>(layers.begin(), layers.end()), channels,
                              entries);
  } else if (const std::optional<int64_t> layer = query.optional_number("layer")) {
    known = run_for(*layer);
    outcome["maps"] =
        add_maps(packet, values(*layer), query.optional_number("slice"), kLiveAllowance);
  } else {
    known = compute(head_.wanted());
  }
  outcome.update(add_answer(packet, read_answer(known)));
  // Channels that are switched off leave the picture as it was.
  if (!switched_from_ || *switched_from_ != unchanged.serial_)
    outcome["picture"] = add_input(packet, backdrop_, Slices(backdrop_.pixels).count / 2);
  return packet.finish(outcome);
}

}  // namespace cnnscope
