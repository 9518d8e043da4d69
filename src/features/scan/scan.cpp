// The pass over the pictures, and its checkpoint.
#include "cnnscope/scan.h"

#include <algorithm>
#include <chrono>

#include "core/error.h"
#include "core/ordered_work.h"
#include "core/shape.h"
#include "core/text.h"
#include "features/scan/layers.h"
#include "features/scan/merge.h"
#include "features/scan/sources.h"
#include "features/scan/tally.h"
#include "graph/pointwise.h"
#include "model/changes.h"
#include "model/layer_fields.h"

namespace cnnscope {

struct Scanner::State {
  using Clock = std::chrono::steady_clock;
  using Stage = ScanPicture::State;

  /// What one thread makes of one file.
  struct ScannedFile {
    ScanPicture picture;
    std::vector<LayerTally> layers;
    std::vector<std::string> changes;
  };

  State(const Model& model, DataSet data, const ScanOptions& asked,
        const std::optional<Scan>& earlier)
      : options(asked),
        feed(earlier ? resumed_feed(model, asked.run, *earlier) : scan_feed(model, asked.run)),
        input(feed.main_input()),
        notes(feed.notes) {
    feed.follows_positions = earlier ? earlier->follows_positions : options.follows_positions;
    const Shape& size = input.layout.extents;
    const Shape declared = permuted(feed.model.inputs()[input.number].shape, input.layout.axes);
    if (options.run.picture.size.empty() && declared != size) {
      notes.push_back({fmt::format("size: {}x{}, as the model leaves it open. Set another with {}",
                                   size[0], size[1], option("size"))});
    }
    notes.insert(notes.end(), data.notes.begin(), data.notes.end());
    scan = {model.path().filename(), 0,           size,           input.preprocessing.fit.resize,
            input.preprocessing,     options.top, std::move(data)};
    scan.pixels = scan_pixels(options.run.picture.pixels, scan.data, earlier ? &*earlier : nullptr);
    scan.follows_positions = feed.follows_positions;
    scan.masks = options.run.picture.masks;
    for (auto [layer, channels] : options.run.zero) {
      std::ranges::sort(channels);
      scan.zero.push_back({layer, channels});
    }
    skipped = feed.skipped(options.layers);
    const std::vector<bool> scannable = scannable_layers(feed);
    // What kind a layer is does not show through the node that zeroes it.
    const GraphPtr unchanged = feed.changes ? feed.changes->original : feed.graph;
    const std::vector<int> layers = choose_layers(*unchanged, scannable);
    within(model.path().string(), [&] {
      if (layers.empty()) {
        fail("{}", skipped.empty() ? "none of these layers holds values for each picture"
                                   : skipped[0].reason);
      }
      watch(*unchanged, layers, scannable);
      scan.fingerprint = fingerprint(feed, layers.back());
    });
    watch_classifier(layers.back(), scannable, earlier);
    clear_tallies(scan);
  }

  std::vector<int> choose_layers(const Graph& unchanged, const std::vector<bool>& scannable) {
    if (options.layers.empty()) return activation_layers(unchanged, scannable);
    std::vector<int> layers = feed.select(options.layers);
    if (const auto left = std::erase_if(layers, [&](int layer) { return !scannable[layer]; })) {
      notes.push_back({fmt::format("left out, as not made from one picture alone: {}",
                                   counted(static_cast<int64_t>(left), "layer"))});
    }
    return layers;
  }

  void watch(const Graph& unchanged, const std::vector<int>& layers,
             const std::vector<bool>& scannable) {
    const Graph& graph = *feed.graph;
    const auto fields = layer_fields(feed);
    const auto tap = [&](const View& view) -> const Layout& {
      wanted.push_back(view.value);
      return layouts.emplace_back(feed.layout(view));
    };
    for (const int number : layers) {
      const Layer& layer = graph.layers[number];
      const Layout& layout = tap(layer.view);
      scan.layers.push_back(
          {layer.name, layer.type, layout.extents, fields[number].value().size,
           rectifier_input(unchanged, unchanged.layers[number].view.value).has_value(),
           std::vector<ChannelTally>(layout.channels)});
    }
    for (const NormalizedValue& value : normalized_values(feed, layers, scannable)) {
      tap(value.input);
      const std::span mean = value.mean.values();
      const std::span variance = value.variance.values();
      scan.normalizations.push_back(
          {value.layer->name, {mean.begin(), mean.end()}, {variance.begin(), variance.end()}});
    }
  }

  void watch_classifier(int last_layer, const std::vector<bool>& scannable,
                        const std::optional<Scan>& earlier) {
    const ClassNames names(feed.model, options.labels);
    output = classifier_output(feed, names, scannable);
    const bool is_wanted = options.layers.empty() || !scan.data.classes.empty();
    if (!output || !options.predicts.value_or(earlier ? earlier->classifier.exists() || is_wanted
                                                      : is_wanted)) {
      output.reset();
      return;
    }
    scan.classifier = {output->layer->name,
                       output->classes(),
                       weights_checksum(feed, last_layer + 1, output->number),
                       output->labels,
                       names.are_given,
                       output->assumption.has_value()};
    wanted.push_back(output->layer->view.value);
  }

  /// Returns how many pictures it brought.
  int64_t take_in(const Scan& part) {
    require_alike(scan, part);
    const std::vector<int32_t> places = match_pictures(scan.data, part.data);
    int64_t fresh = 0;
    for (size_t i = 0; i < places.size(); ++i) {
      const ScanPicture& picture = part.data.pictures[i];
      if (picture.state != Stage::scanned) continue;
      if (places[i] < 0 || !is_unchanged(scan.data.path(places[i]), part.data.root, picture)) {
        fail<UsageError>("this scan holds '{}', which {}", picture.name,
                         places[i] < 0 ? "is not among the pictures now" : "has changed since");
      }
      fresh += scan.data.pictures[places[i]].state == Stage::scanned ? 0 : 1;
    }
    if (fresh > 0 || part.data.count(Stage::scanned) == 0) add_part(scan, part, places);
    if (output && !scan.classifier.exists()) {
      output.reset();
      wanted.pop_back();
      notes.push_back({fmt::format("no predictions: the earlier scan kept none. For those, use {}",
                                   option("restart"))});
    }
    return fresh;
  }

  void resume(const Scan& earlier) {
    const int64_t done = take_in(earlier);
    notes.push_back({fmt::format("resuming: {} of {} are scanned already", done,
                                 counted(std::ssize(scan.data.pictures), "picture"))});
  }

  ScannedFile read(const Plan& plan, ScanPicture picture) const {
    ScannedFile measured{std::move(picture)};
    Tensor pixels;
    try {
      const Picture whole = read_pixels(input, scan, measured.picture);
      pixels = input.resized(whole);
      measured.changes = whole.changes;
    } catch (const Error& error) {
      measured.picture = {measured.picture.name, measured.picture.label, Stage::unreadable, 0, 0,
                          error.what()};
      return measured;
    }
    measured.picture.state = Stage::scanned;
    measured.picture.failure.clear();

    measured.layers.resize(layouts.size());
    plan.stream(scan_inputs(feed, std::move(pixels)), [&](size_t i, const Tensor& stored) {
      if (output && i == layouts.size()) {
        const Prediction answer = top_class(*output, stored);
        measured.picture.predicted = static_cast<int32_t>(answer.index);
        measured.picture.probability = answer.probability;
        return;
      }
      const Layout& layout = layouts[i];
      measured.layers[i] = tally_layer(layout.arranged(stored).data(), layout.positions,
                                       layout.channels, measured.picture.checksum);
    });
    return measured;
  }

  void run(const ScanProgress& progress) {
    std::vector<int32_t> left;
    for (int32_t i = 0; i < std::ssize(scan.data.pictures); ++i) {
      // An unreadable one gets another try.
      if (scan.data.pictures[i].state != Stage::scanned) left.push_back(i);
    }
    if (left.empty()) return;
    const auto plan = within(feed.name(), [&] {
      return feed.network().plan(feed.graph, wanted, {Usage::repeated, false});
    });

    // Sums are added in the pictures' order, so neither threads nor resuming change a bit of them.
    OrderedWork<ScannedFile> work(
        std::ssize(left), [&](int64_t i) { return read(*plan, scan.data.pictures[left[i]]); });
    for (int64_t i = 0; i < std::ssize(left); ++i) {
      ScannedFile measured = work.next();
      scan.data.pictures[left[i]] = std::move(measured.picture);
      if (!measured.layers.empty()) add_picture(scan, left[i], measured.layers);
      add_pixel_changes(scan, measured.changes);
      note_change();
      if (progress) progress(i + 1, std::ssize(left));
    }
  }

  void note_change() {
    is_behind = true;
    const std::chrono::duration<double> since = Clock::now() - last_saved;
    if (since.count() >= options.checkpoint_seconds && since >= 20 * saving_time) save();
  }

  void save() {
    if (options.checkpoint.empty() || !is_behind) return;
    const Clock::time_point begin = Clock::now();
    std::error_code ignored;
    create_directories(options.checkpoint.parent_path(), ignored);
    scan.save(options.checkpoint);
    is_behind = false;
    last_saved = Clock::now();
    saving_time = last_saved - begin;
  }

  ScanOptions options;
  Feed feed;
  const InputFeed& input;
  std::vector<Note> notes;
  Scan scan;
  std::vector<Skipped> skipped;
  std::optional<Output> output;
  /// For each layer, then for each normalisation, and then the output, which has no layout here.
  std::vector<ValueId> wanted;
  std::vector<Layout> layouts;
  bool is_behind = false;
  Clock::time_point last_saved = Clock::now();
  Clock::duration saving_time{};
};

Scanner::Scanner(const Model& model, DataSet data, const ScanOptions& options) {
  if (options.top < 1 || options.top > kMostTop) {
    fail<UsageError>("a channel keeps from 1 to {} pictures, not {}", kMostTop, options.top);
  }
  if (!(options.checkpoint_seconds >= 0)) {
    fail<UsageError>("the time between checkpoints must be 0 seconds or more");
  }
  if (!options.run.values.empty()) {
    fail<UsageError>("a scan cannot give a layer the same values for every picture. Leave out {}",
                     option("values"));
  }
  const ThreadScope threads(options.run.threads);
  const std::filesystem::path& path = options.checkpoint;
  const auto with_checkpoint = [&](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      fail("{}: {}. Use {} to scan afresh, or write elsewhere", path.string(), error.what(),
           option("restart"));
    }
  };
  Scan::check_replaceable(path);
  std::error_code ignored;
  std::optional<Scan> earlier;
  if (!options.restart && exists(path, ignored))
    with_checkpoint([&] { earlier = Scan::decode(MappedFile::open(path)->text()); });
  state_ = std::make_unique<State>(model, std::move(data), options, earlier);
  if (earlier) with_checkpoint([&] { state_->resume(*earlier); });
}

Scanner::~Scanner() = default;

const std::vector<Note>& Scanner::notes() const { return state_->notes; }
const std::vector<Skipped>& Scanner::skipped() const { return state_->skipped; }
const Scan& Scanner::result() const { return state_->scan; }
void Scanner::checkpoint() { state_->save(); }

std::vector<Note> Scanner::find_shortcuts() {
  std::vector<Note> notes =
      cnnscope::find_shortcuts(state_->feed.model, state_->scan, state_->options.run.threads);
  state_->is_behind |= state_->scan.has_sought_shortcuts;
  checkpoint();
  return notes;
}

void Scanner::add(const Scan& part, const std::string& name) {
  within(name, [&] { state_->take_in(part); });
  state_->note_change();
}

void Scanner::run(const ScanProgress& progress) {
  const ThreadScope threads(state_->options.run.threads);
  try {
    state_->run(progress);
  } catch (...) {
    checkpoint();
    throw;
  }
  checkpoint();
}

}  // namespace cnnscope
