#include "cnnscope/viewer.h"

#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "analysis/input_size.h"
#include "analysis/map_layout.h"
#include "api/state.h"
#include "api/viewer_packet.h"
#include "api/viewer_run.h"
#include "core/error.h"
#include "core/files.h"
#include "core/input_limits.h"
#include "core/text.h"
#include "media/npy.h"
#include "render/palette.h"
#include "render/web_page.h"

namespace cnnscope {
namespace {

using RunPtr = std::shared_ptr<const ViewerRun>;

constexpr Allowance kLiveAllowance{.side = 512, .bytes = int64_t{1} << 27};
constexpr int64_t kReportSide = 64;
/// Besides the first, which is always kept.
constexpr size_t kKeptRuns = 12;

std::string query_text(const Viewer::Query& query, const std::string& key) {
  const auto found = query.find(key);
  return found == query.end() ? "" : found->second;
}

int64_t query_number(const Viewer::Query& query, const std::string& key) {
  const std::string text = query_text(query, key);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail<UsageError>("'{}' must be a whole number", key);
  }
  return number;
}

template <class Work>
std::string packet_or_error(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    return Packet().finish({{"error", printable(error.what(), true)}});
  } catch (const std::bad_alloc&) {
    return Packet().finish({{"error", "out of memory. Use a smaller input"}});
  }
}

/// Grey where a picture fits, so that its preprocessing is chosen and shown; zeros elsewhere.
std::vector<Input> blank_inputs(const Model& model, const Shape& size) {
  const Network& network = model.state().network;
  const GraphPtr graph =
      within(model.path().string(), [&] { return nominal_graph(network, size); });
  std::vector<Input> inputs;
  for (const InputSpec& spec : network.info().inputs) {
    const Shape shape = graph->shape(graph->inputs[inputs.size()].view);
    if (const std::optional<PictureAxes> axes = picture_axes(spec)) {
      const Picture grey(shape[axes->height], shape[axes->width], 1);
      std::fill_n(grey.row(0), grey.height * grey.width, 128);
      inputs.push_back({grey});
    } else {
      inputs.push_back({Tensor::filled(shape, 0)});
    }
  }
  return inputs;
}

/// Puts `source` in the place of the input that `run` shows. The others stay as they were fed.
void replace_input(const ViewerRun& run, decltype(Input::source) source,
                   ViewerRun::Origin& origin) {
  if (std::holds_alternative<Tensor>(source)) origin.options.picture = {};
  origin.inputs.clear();
  for (const Tensor& fed : run.job().inputs()) origin.inputs.push_back({fed});
  origin.inputs[run.input()].source = std::move(source);
}

decltype(Input::source) decode_upload(std::string_view upload) {
  if (upload.starts_with("\x93NUMPY")) return decode_npy(upload);
  return decode_picture(std::as_bytes(std::span(upload)));
}

std::string viewer_page(const Job& job, nlohmann::json data) {
  for (const char* name : {"viridis", "magma", "inferno", "gray", "coolwarm", "RdBu_r"}) {
    const Palette colours = colour_map(name);
    data["colours"].push_back(
        {name, base64({reinterpret_cast<const char*>(colours.data()), sizeof colours})});
  }
  return web_page("viewer", job.state().model.path().filename().string() + " · cnnscope",
                  json_text(data));
}

std::string deflated_base64(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
                reinterpret_cast<const Bytef*>(bytes.data()), bytes.size(), Z_BEST_SPEED) != Z_OK) {
    throw std::bad_alloc();
  }
  return base64(std::string_view(packed).substr(0, size));
}

/// The most that each layer may have for all to fit in `total`. What small ones leave goes to
/// others.
Allowance share_out(const std::vector<MapLayout>& layouts, int64_t total) {
  const auto fits = [&](const Allowance& allowance) {
    int64_t bytes = 0;
    for (const MapLayout& layout : layouts)
      bytes += Thinning(layout.extents, layout.channels, allowance).bytes;
    return bytes <= total;
  };
  Allowance allowance{kLiveAllowance.side, total};
  while (allowance.side > kReportSide && !fits(allowance)) allowance.side /= 2;
  while (allowance.bytes > 0 && !fits(allowance)) allowance.bytes = allowance.bytes * 9 / 10;
  return allowance;
}

std::string describe_thinning(const std::vector<MapLayout>& layouts, const Allowance& allowance) {
  int64_t shrunk = 0;
  int64_t cut = 0;
  int64_t sliced = 0;
  for (const MapLayout& layout : layouts) {
    const Thinning thinning(layout.extents, layout.channels, allowance);
    shrunk += thinning.step > 1 ? 1 : 0;
    cut += thinning.channels < layout.channels ? 1 : 0;
    sliced += layout.extents.size() > 2 ? 1 : 0;
  }
  std::string text;
  const auto mention = [&](int64_t count, std::string_view what) {
    if (count > 0)
      text += fmt::format("{}{} in {} of {} layers", text.empty() ? "" : "; ", what, count,
                          layouts.size());
  };
  mention(cut, "only the strongest channels");
  mention(shrunk, fmt::format("maps shrunk to about {} pixels a side", allowance.side));
  mention(sliced, "only the middle slice");
  return text;
}

}  // namespace

struct Viewer::State {
  RunPtr run(int64_t id) const {
    const std::lock_guard lock(mutex);
    if (id == 0) return first;
    const auto found = later.find(id);
    if (found == later.end()) fail("that picture is no longer held. Open it again");
    return found->second;
  }

  Model model;
  ViewerOptions options;
  Labels labels;
  RunPtr first = {};
  mutable std::mutex mutex = {};
  std::map<int64_t, RunPtr> later = {};
  int64_t last_id = 0;
};

Viewer::Viewer(const Model& model, std::span<const Input> inputs, const ViewerOptions& options)
    : state_(new State{model, options,
                       options.labels.empty() ? labels_in_metadata(model.metadata())
                                              : read_labels(options.labels)}) {
  ViewerRun::Origin origin{.inputs = {inputs.begin(), inputs.end()}, .options = options.run};
  if (inputs.empty()) {
    origin.inputs = blank_inputs(model, options.run.picture.size);
  } else {
    const auto* path = std::get_if<std::filesystem::path>(&inputs[0].source);
    origin.name = path ? path->filename().string() : "input";
  }
  state_->first =
      std::make_shared<ViewerRun>(model, std::move(origin), state_->labels, options.labels);
}

Viewer::~Viewer() = default;

const Job& Viewer::job() const { return state_->first->job(); }

std::string Viewer::page() const {
  return viewer_page(job(), {{"uploadLimit", limits::kUploadBytes}});
}

std::string Viewer::answer(std::string_view question, const Query& query) const {
  return packet_or_error([&]() -> std::string {
    const auto number = [&](const std::string& key) { return query_number(query, key); };
    const RunPtr run = state_->run(number("run"));
    if (question == "run") return run->overview();
    if (question == "picture") return run->picture(number("slice"));
    if (question == "gradcam") return run->class_map(number("layer"), number("class"));
    if (question == "probe")
      return run->probe(number("layer"), number("channel"), number("position"));
    if (question == "maps") {
      const auto slice = query.contains("slice") ? std::optional(number("slice")) : std::nullopt;
      return run->maps(run->values(number("layer")), slice, kLiveAllowance);
    }
    if (question == "projection") {
      return run->projection(query_text(query, "method"), number("layer"), number("channel"),
                             number("position"));
    }
    if (question != "kernels") fail<UsageError>("there is no question '{}'", question);
    std::optional<std::string> kernels = run->kernels(number("layer"), kLiveAllowance.bytes);
    if (!kernels) fail<UsageError>("this layer has no kernels");
    return std::move(*kernels);
  });
}

std::string Viewer::open(const Query& query, std::string_view upload) {
  return packet_or_error([&] {
    const RunPtr earlier = state_->run(query_number(query, "run"));
    ViewerRun::Origin origin = earlier->origin();
    if (query.contains("preprocess")) {
      const PictureOptions& picture = origin.options.picture;
      origin.options.picture = {.preprocess = query_text(query, "preprocess"),
                                .size = picture.size,
                                .resize = picture.resize};
    } else {
      origin.name = query_text(query, "name");
      // An array has no preprocessing to pass on.
      if (earlier->job().preprocessing().mean.empty()) origin.options = state_->options.run;
      replace_input(*earlier, within(origin.name, [&] { return decode_upload(upload); }), origin);
    }
    std::unique_lock lock(state_->mutex);
    origin.id = ++state_->last_id;
    lock.unlock();
    const auto run = std::make_shared<ViewerRun>(state_->model, std::move(origin), state_->labels,
                                                 state_->options.labels);
    std::string overview = run->overview();
    lock.lock();
    state_->later[run->origin().id] = run;
    // The page may still be showing `earlier`, or the one that it compares with.
    const int64_t beside = query.contains("beside") ? query_number(query, "beside") : 0;
    if (state_->later.size() > kKeptRuns) {
      state_->later.erase(std::ranges::find_if(state_->later, [&](const auto& entry) {
        return entry.second != earlier && entry.first != beside;
      }));
    }
    return overview;
  });
}

Report Viewer::report(double megabytes) const {
  constexpr double kMostMegabytes = 256;
  if (std::isnan(megabytes) || megabytes <= 0 || megabytes > kMostMegabytes) {
    fail<UsageError>("a report's size must be above 0 and at most {} megabytes", kMostMegabytes);
  }
  const ViewerRun& run = *state_->first;
  const Graph& graph = *job().state().graph;
  std::vector<MapLayout> layouts;
  layouts.reserve(graph.layers.size());
  for (const Layer& layer : graph.layers) layouts.emplace_back(graph, layer.view);
  const Allowance allowance = share_out(layouts, static_cast<int64_t>(megabytes * 1e6));

  nlohmann::json packets = {{"run", deflated_base64(run.overview())}};
  job().stream(job().select({}), [&](const LayerValues& layer) {
    packets[fmt::format("maps {}", layer.index)] =
        deflated_base64(packet_or_error([&] { return run.maps(layer, std::nullopt, allowance); }));
    if (const auto kernels = run.kernels(layer.index, allowance.bytes / 4)) {
      packets[fmt::format("kernels {}", layer.index)] = deflated_base64(*kernels);
    }
  });
  const std::string thinned = describe_thinning(layouts, allowance);
  return {viewer_page(job(), {{"packets", std::move(packets)}, {"thinned", thinned}}), thinned};
}

void Report::save(const std::filesystem::path& path) const { write_file(path, html); }

}  // namespace cnnscope
