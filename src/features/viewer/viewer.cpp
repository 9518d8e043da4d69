#include "cnnscope/viewer.h"

#include <algorithm>
#include <atomic>
#include <charconv>

#include "cnnscope/interrupt.h"
#include "core/error.h"
#include "features/viewer/packet.h"
#include "features/viewer/run.h"
#include "media/npy.h"
#include "model/companions.h"
#include "model/input_size.h"
#include "model/job.h"

namespace cnnscope {
namespace {

using RunPtr = std::shared_ptr<const ViewerRun>;

/// Besides the first, which is always kept: the runs that the page may ask about, and those of them
/// that need not be prepared again.
constexpr size_t kKnownRuns = 12;
constexpr size_t kReadyRuns = 3;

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

std::optional<int64_t> optional_number(const Viewer::Query& query, const std::string& key) {
  return query.contains(key) ? std::optional(query_number(query, key)) : std::nullopt;
}

/// Grey where a picture fits, so that its preprocessing is chosen and shown; zeros elsewhere.
std::vector<Input> blank_inputs(const Model& model, const Shape& size) {
  const Network& network = ModelState::of(model).network;
  const GraphPtr graph =
      within(model.path().string(), [&] { return nominal_graph(network, size); });
  std::vector<Input> inputs;
  for (const InputSpec& spec : network.info().inputs) {
    if (follows_from_picture(spec)) continue;
    const Shape shape = graph->shape(graph->inputs[&spec - network.info().inputs.data()].view);
    if (const std::optional<PictureAxes> axes = picture_axes(spec)) {
      const Picture grey(shape[axes->height], shape[axes->width], 1);
      std::fill_n(grey.row(0), grey.height * grey.width, 128);
      inputs.push_back({grey, spec.name});
    } else {
      inputs.push_back({Tensor::filled(shape, 0), spec.name});
    }
  }
  return inputs;
}

/// Gives each input the name of the model's that it is fed to, and notes its file.
void name_inputs(const Model& model, std::span<const Input> given, ViewerRun::Origin& origin) {
  const auto matched = within(model.path().string(), [&] { return match_inputs(model, given); });
  for (size_t place = 0; place < matched.size(); ++place) {
    for (const Input* input : matched[place])
      origin.inputs.push_back({input->source, model.inputs()[place].name, input->was_uint8});
    if (matched[place].empty()) continue;
    const auto* path = std::get_if<std::filesystem::path>(&matched[place][0]->source);
    origin.names[place] = path ? path->filename().string() : "input";
  }
}

/// Puts `upload` in the place of the input that `run` shows, and of the rest of its batch.
void replace_input(const ViewerRun& run, std::string_view upload, ViewerRun::Origin& origin) {
  const std::string& name = run.feed().graph->inputs[run.input()].name;
  std::erase_if(origin.inputs, [&](const Input& input) { return input.name == name; });
  origin.uploads[name] = std::make_shared<const std::string>(upload);
  origin.shown = name;
  const bool has_picture = !upload.starts_with(kNpyMagic) ||
                           (is_uint8_npy(upload) && run.feed().inputs[run.input()].is_picture &&
                            !origin.options.picture.pixels.as_stored) ||
                           std::ranges::any_of(run.feed().inputs, [&](const InputFeed& other) {
                             return other.is_picture && other.number != run.input();
                           });
  if (!has_picture)
    origin.options.picture = {.pixels = {.as_stored = origin.options.picture.pixels.as_stored}};
}

}  // namespace

struct Viewer::State {
  RunPtr run(int64_t id) {
    if (id == 0) return first;
    return ready.get(id, [&] {
      std::unique_lock lock(mutex);
      if (!later.contains(id)) fail("that picture is no longer held. Open it again");
      ViewerRun::Origin origin = later.at(id);
      lock.unlock();
      return std::make_shared<const ViewerRun>(model, std::move(origin), shared);
    });
  }

  Model model;
  ViewerOptions options;
  ViewerRun::Shared shared;
  RunPtr first = {};
  Recent<int64_t, RunPtr> ready{kReadyRuns};
  std::mutex mutex = {};
  std::map<int64_t, ViewerRun::Origin> later = {};
  int64_t last_id = 0;
  /// Counts the questions that make work done ahead for the one before useless.
  std::atomic<int64_t> moves = 0;
};

Viewer::Viewer(const Model& model, std::span<const Input> inputs, const ViewerOptions& options)
    : state_(new State{model, options, {ClassNames(model, options.labels)}}) {
  ViewerRun::Origin origin{.names = std::vector<std::string>(model.inputs().size()),
                           .options = options.run};
  if (!inputs.empty()) name_inputs(model, inputs, origin);
  if (inputs.empty()) origin.inputs = blank_inputs(model, options.run.picture.size);
  state_->first = std::make_shared<ViewerRun>(model, std::move(origin), state_->shared);
}

Viewer::~Viewer() = default;

const Job& Viewer::job() const { return state_->first->job(); }

std::string Viewer::answer(std::string_view question, const Query& query) const {
  return packet_or_error([&]() -> std::string {
    const auto number = [&](const std::string& key) { return query_number(query, key); };
    const RunPtr run = state_->run(number("run"));
    if (question == "prepare") {
      const InterruptScope superseded([&, move = ++state_->moves] {
        if (state_->moves != move) fail("the page has moved on");
      });
      run->prepare_projections(query_text(query, "method"), number("layer"));
      return Packet().finish(nlohmann::json::object());
    }
    if (question == "run" || question == "maps" || question == "gradcam") ++state_->moves;
    if (question == "run") return run->overview();
    if (question == "picture") return run->picture(number("slice"));
    if (question == "gradcam") return run->class_map(number("layer"), number("class"));
    if (question == "probe")
      return run->probe(number("layer"), number("channel"), number("position"));
    if (question == "maps") {
      return run->maps(run->values(number("layer")), optional_number(query, "slice"),
                       kLiveAllowance);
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
    ++state_->moves;
    ViewerRun::Origin origin = earlier->origin();
    if (query.contains("input")) {
      origin.shown = query_text(query, "input");
    } else if (query.contains("preprocess")) {
      const PictureOptions& picture = origin.options.picture;
      origin.options.picture = {.preprocess = query_text(query, "preprocess"),
                                .size = picture.size,
                                .resize = picture.resize,
                                .fit = picture.fit,
                                .crop_fraction = picture.crop_fraction,
                                .pixels = picture.pixels,
                                .masks = picture.masks};
    } else {
      origin.names[earlier->input()] = query_text(query, "name");
      // An array has no preprocessing to pass on.
      if (earlier->job().preprocessing().mean.empty()) origin.options = state_->options.run;
      replace_input(*earlier, upload, origin);
    }
    std::unique_lock lock(state_->mutex);
    origin.id = ++state_->last_id;
    lock.unlock();
    const auto run = std::make_shared<ViewerRun>(state_->model, std::move(origin), state_->shared);
    const std::optional<int64_t> layer = optional_number(query, "layer");
    std::string overview = layer ? run->describe(layer) : run->overview();
    state_->ready.get(run->origin().id, [&] { return run; });
    lock.lock();
    state_->later[run->origin().id] = run->origin();
    // The page may still be showing `earlier`, or the one that it compares with.
    const int64_t beside = optional_number(query, "beside").value_or(0);
    if (state_->later.size() > kKnownRuns) {
      state_->later.erase(std::ranges::find_if(state_->later, [&](const auto& entry) {
        return entry.first != earlier->origin().id && entry.first != beside;
      }));
    }
    return overview;
  });
}

Report Viewer::report(double megabytes) const { return report_page(*state_->first, megabytes); }

}  // namespace cnnscope
