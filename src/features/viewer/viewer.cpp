#include "cnnscope/viewer.h"

#include <algorithm>
#include <atomic>

#include "cnnscope/interrupt.h"
#include "core/error.h"
#include "core/threads.h"
#include "features/viewer/packet.h"
#include "features/viewer/patches.h"
#include "features/viewer/run.h"
#include "features/viewer/slow_work.h"
#include "media/npy.h"
#include "model/companions.h"
#include "model/input_size.h"
#include "model/job.h"

namespace cnnscope {
namespace {

using RunPtr = std::shared_ptr<const ViewerRun>;
using Upload = std::shared_ptr<const std::string>;

/// Besides the first, which is always kept: the runs that the page may ask about, and those of them
/// that need not be prepared again.
constexpr size_t kKnownRuns = 12;
constexpr size_t kReadyRuns = 3;
/// The camera's frames that the page may still ask about, and the changed runs that are kept.
constexpr size_t kKnownFrames = 16;
constexpr size_t kChangedRuns = 4;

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
      const ViewerRun::Origin origin = later.at(id);
      lock.unlock();
      return std::make_shared<const ViewerRun>(model, origin, shared);
    });
  }

  /// The run that a question is about: `unchanged`, on a frame of the camera and with the page's
  /// changes.
  RunPtr changed(const RunPtr& unchanged, int64_t frame, const PageChanges& changes) {
    if (frame == 0 && changes == PageChanges()) return unchanged;
    const int64_t id = unchanged->origin().id;
    return changed_runs.get({id, frame, changes}, [&] {
      if (!changes.zero.empty()) {
        return std::make_shared<const ViewerRun>(
            *changed(unchanged, frame, {.masks = changes.masks}), changes.zero);
      }
      ViewerRun::Origin origin = unchanged->origin();
      if (frame != 0) {
        const auto gone = []() -> Upload { fail("that frame of the camera is no longer held"); };
        replace_input(*unchanged, *frames.get({id, frame}, gone), origin);
      }
      std::ranges::copy(changes.masks, std::back_inserter(origin.options.picture.masks));
      const auto made = std::make_shared<const ViewerRun>(model, origin, shared);
      if (made->job().inputs()[made->input()].shape() !=
          unchanged->job().inputs()[made->input()].shape())
        fail("the camera's picture has changed its size. Start the camera again");
      return made;
    });
  }

  std::string answer(std::string_view question, const QueryReader& query,
                     const std::function<void()>& interrupt = {});
  std::string open(const QueryReader& query, std::string_view upload);

  Model model;
  ViewerOptions options;
  ViewerRun::Shared shared;
  RunPtr first = {};
  Recent<int64_t, RunPtr> ready{kReadyRuns};
  Recent<std::pair<int64_t, int64_t>, Upload> frames{kKnownFrames};
  Recent<std::tuple<int64_t, int64_t, PageChanges>, RunPtr> changed_runs{kChangedRuns};
  SlowWork slow = {};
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
  state_->first = std::make_shared<ViewerRun>(model, origin, state_->shared);
  if (!options.scan.empty())
    state_->shared.scan = load_viewer_scan(model, options.scan, options.run.threads);
}

Viewer::~Viewer() = default;

const Job& Viewer::job() const { return state_->first->job(); }

std::string Viewer::State::answer(std::string_view question, const QueryReader& query,
                                  const std::function<void()>& interrupt) {
  if (question == "progress") return slow.progress(query.number("ticket"));
  if (question == "stop") return slow.stop(query.number("ticket"));
  const RunPtr unchanged = run(query.number("run"));
  if (is_one_of(question, "run outcome maps explanation")) ++moves;
  if (question == "run") return unchanged->overview();
  const RunPtr asked =
      changed(unchanged, query.optional_number("frame").value_or(0), query.changes());
  if (question == "outcome") return asked->outcome(*unchanged, query);
  if (question == "picture") return asked->picture(query.number("slice"));
  if (question == "explanation" || question == "contributions") {
    return slow.run(query.optional_number("ticket"), interrupt, [&](const StepProgress& progress) {
      return question == "explanation" ? asked->explanation(query, progress)
                                       : asked->contributions(query, progress);
    });
  }
  if (!is_one_of(question, "maps kernels attention prepare probe projection patches"))
    fail<UsageError>("there is no question '{}'", question);

  const int64_t layer = query.number("layer");
  const std::string method = query.text("method");
  if (question == "maps")
    return asked->maps(asked->values(layer), query.optional_number("slice"), kLiveAllowance);
  if (question == "attention") return asked->attention(layer, query.numbers("at", 2));
  if (question == "kernels") {
    std::optional<std::string> kernels = asked->kernels(layer, kLiveAllowance.bytes);
    if (!kernels) fail<UsageError>("this layer has no kernels");
    return std::move(*kernels);
  }
  if (question == "prepare") {
    const InterruptScope superseded([&, move = ++moves] {
      if (moves != move) fail("the page has moved on");
    });
    asked->prepare_projections(method, layer);
    return Packet().finish(nlohmann::json::object());
  }

  const int64_t channel = query.number("channel");
  if (question == "probe") return asked->probe(layer, channel, query.number("position"));
  if (question == "projection")
    return asked->projection(method, layer, channel, query.number("position"));
  if (!shared.scan) fail<UsageError>("the viewer was started without {}", option("scan"));
  if (method == "none") fail<UsageError>("a projection's method is deconvnet or guided");
  return slow.run(query.optional_number("ticket"), interrupt, [&](const StepProgress&) {
    return best_patches(model, *shared.scan, asked->layer_at(layer).name, channel,
                        {.method = method, .threads = options.run.threads});
  });
}

std::string Viewer::State::open(const QueryReader& query, std::string_view upload) {
  const RunPtr earlier = run(query.number("run"));
  if (const std::optional<int64_t> frame = query.optional_number("frame")) {
    frames.get({earlier->origin().id, *frame},
               [&] { return std::make_shared<const std::string>(upload); });
    return answer("outcome", query);
  }
  ++moves;
  ViewerRun::Origin origin = earlier->origin();
  if (query.has("input")) {
    origin.shown = query.text("input");
  } else if (query.has("preprocess")) {
    const PictureOptions& picture = origin.options.picture;
    origin.options.picture = {.preprocess = query.text("preprocess"),
                              .size = picture.size,
                              .resize = picture.resize,
                              .fit = picture.fit,
                              .crop_fraction = picture.crop_fraction,
                              .pixels = picture.pixels,
                              .masks = picture.masks};
  } else {
    origin.names[earlier->input()] = query.text("name");
    // An array has no preprocessing to pass on.
    if (earlier->job().preprocessing().mean.empty()) origin.options = options.run;
    replace_input(*earlier, upload, origin);
  }
  std::unique_lock lock(mutex);
  origin.id = ++last_id;
  lock.unlock();
  const auto opened = std::make_shared<const ViewerRun>(model, origin, shared);
  const std::optional<int64_t> layer = query.optional_number("layer");
  std::string overview = layer ? opened->describe(layer) : opened->overview();
  ready.get(origin.id, [&] { return opened; });
  lock.lock();
  later[origin.id] = origin;
  // The page may still be showing `earlier`, or the one that it compares with.
  const int64_t beside = query.optional_number("beside").value_or(0);
  if (later.size() > kKnownRuns) {
    later.erase(std::ranges::find_if(later, [&](const auto& entry) {
      return entry.first != earlier->origin().id && entry.first != beside;
    }));
  }
  return overview;
}

std::string Viewer::answer(std::string_view question, const Query& query,
                           const std::function<void()>& interrupt) const {
  const ThreadScope threads(state_->options.run.threads);
  return packet_or_error([&] { return state_->answer(question, QueryReader(query), interrupt); });
}

std::string Viewer::open(const Query& query, std::string_view upload) {
  const ThreadScope threads(state_->options.run.threads);
  return packet_or_error([&] { return state_->open(QueryReader(query), upload); });
}

Report Viewer::report(double megabytes) const {
  if (state_->shared.scan) {
    fail<UsageError>("a report cannot show a scan's patches. Leave out {}, or use the live viewer",
                     option("scan"));
  }
  const ThreadScope threads(state_->options.run.threads);
  return report_page(*state_->first, megabytes);
}

}  // namespace cnnscope
