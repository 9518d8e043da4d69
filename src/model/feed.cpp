#include "model/feed.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "media/pixels.h"
#include "model/preprocess.h"

namespace cnnscope {
namespace {

std::shared_ptr<const ModelState::Listing> list_layers(const Graph& graph) {
  auto listing = std::make_shared<ModelState::Listing>();
  std::unordered_map<std::string_view, int> numbers;
  for (const Layer& layer : graph.layers) {
    numbers[layer.name] = static_cast<int>(listing->layers.size());
    listing->layers.push_back(
        {layer.name, layer.type, graph.shape(layer.view), layer.view.channel_axis});
  }
  for (const NamedView& output : graph.outputs) {
    if (numbers.contains(output.name)) listing->outputs.push_back(numbers[output.name]);
  }
  return listing;
}

/// An input of grey pictures may have no channel axis, and one of a single picture no batch axis.
Layout input_layout(const InputSpec& spec, const Graph& graph, View view, bool is_picture) {
  const Shape shape = graph.shape(view);
  const std::optional<PictureAxes> axes = picture_axes(spec);
  if (axes && (is_picture || axes->channels >= 0)) view.channel_axis = axes->channels;
  const bool has_batch = shape.size() > 1 && !(axes && axes->height == 0);
  return {graph, view, has_batch ? shape[0] : -1};
}

std::vector<bool> first_picture_alone(const ModelInfo& info) {
  std::vector<bool> pictures;
  for (const InputSpec& input : info.inputs) {
    pictures.push_back(picture_axes(input) && std::ranges::count(pictures, true) == 0);
  }
  return pictures;
}

/// Empty unless it is asked for or stated.
Shape nominal_size(const ModelState& model, const PictureOptions& options) {
  if (!options.size.empty()) return options.size;
  for (const InputSpec& input : model.network.info().inputs) {
    if (const StatedInput* stated = model.stated.of(input); stated && leaves_size_open(input))
      return stated->size_for({1, 1});
  }
  return {};
}

}  // namespace

Feed::Feed(const Model& model, const RunOptions& options)
    : Feed(model, options,
           within(model.path().string(),
                  [&] {
                    return nominal_graph(ModelState::of(model).network,
                                         nominal_size(ModelState::of(model), options.picture));
                  }),
           first_picture_alone(ModelState::of(model).network.info())) {}

Feed::Feed(Model loaded, RunOptions asked, GraphPtr lowered, const std::vector<bool>& pictures)
    : model(std::move(loaded)), options(std::move(asked)), graph(std::move(lowered)) {
  listing_ = ModelState::of(model).listings.get(graph, [&] { return list_layers(*graph); });
  check_pixel_options(options.picture.pixels);
  const ModelInfo& info = network().info();
  const auto prominence = [&](int i) {
    return pictures[i] ? SIZE_MAX : info.inputs[i].shape.size();
  };
  for (int i = 0; i < std::ssize(info.inputs); ++i) {
    const View& view = graph->inputs[i].view;
    InputFeed& input = inputs.emplace_back(InputFeed{
        i, view.value, input_layout(info.inputs[i], *graph, view, pictures[i]), pictures[i]});
    if (prominence(i) > prominence(main_input_)) main_input_ = i;
    if (!input.is_picture) continue;
    input.preprocessing = within(name(), [&] {
      return choose_preprocessing(ModelState::of(model), graph, i, options.picture);
    });
    notes.push_back(preprocessing_note(
        info.inputs.size() > 1 ? fmt::format(" of '{}'", info.inputs[i].name) : "",
        input.preprocessing));
  }
  if (!inputs.empty()) batch = main_input().layout.batch;
  if (std::ranges::count(pictures, true) > 0)
    std::ranges::copy(ModelState::of(model).stated.notes, std::back_inserter(notes));
  for (const std::string& warning : graph->warnings) {
    notes.push_back({"warning: " + warning, Note::Kind::warning});
  }
}

const Preprocessing& Feed::preprocessing() const {
  static const Preprocessing none;
  return inputs.empty() ? none : main_input().preprocessing;
}

const InputFeed& Feed::input(const std::string& wanted) const {
  if (wanted.empty()) return main_input();
  std::vector<std::string> names;
  for (const InputFeed& each : inputs) {
    if (names.emplace_back(graph->inputs[each.number].name) == wanted) return each;
  }
  fail<UsageError>("{}: there is no input '{}'{}", name(), wanted, suggestion(wanted, names));
}

std::vector<Skipped> Feed::skipped(std::span<const std::string> patterns) const {
  std::set<std::string> names;
  for (const SkippedLayer& layer : graph->skipped) {
    if (any_matches(patterns, layer.name)) names.insert({layer.name, layer.blocked_by});
  }
  std::vector<Skipped> skipped;
  for (const SkippedLayer& layer : graph->skipped) {
    if (!names.contains(layer.name)) continue;
    const bool is_cause = !layer.cause.empty();
    skipped.push_back({layer.name, layer.type,
                       is_cause ? layer.cause : fmt::format("it depends on '{}'", layer.blocked_by),
                       is_cause});
  }
  return skipped;
}

std::vector<int> Feed::select(std::span<const std::string> patterns) const {
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const auto& layer) { return any_matches({&pattern, 1}, layer.name); };
    if (std::ranges::any_of(layers(), matches) || std::ranges::any_of(graph->skipped, matches)) {
      continue;
    }
    std::vector<std::string> names;
    for (const LayerInfo& layer : layers()) names.push_back(layer.name);
    fail<UsageError>("{}: no layer matches '{}'{}", name(), pattern, suggestion(pattern, names));
  }
  std::vector<int> selected;
  for (int i = 0; i < std::ssize(layers()); ++i) {
    if (any_matches(patterns, layers()[i].name)) selected.push_back(i);
  }
  return selected;
}

const Layer& Feed::layer(const std::string& pattern) const {
  const auto named = std::ranges::find(graph->layers, pattern, &Layer::name);
  if (named != graph->layers.end()) return *named;
  const std::vector<int> matches = select({&pattern, 1});
  if (matches.size() == 1) return graph->layers[matches[0]];
  if (matches.empty()) fail("{}: {}", name(), skipped({&pattern, 1}).front().reason);
  fail<UsageError>("{}: '{}' matches {} layers, such as '{}'. Name one", name(), pattern,
                   matches.size(), graph->layers[matches[0]].name);
}

Note preprocessing_note(std::string_view whose, const Preprocessing& preprocessing) {
  const std::string fit =
      preprocessing.fit.size.empty() ? "" : ". The picture is " + preprocessing.fit.describe();
  return {
      fmt::format("preprocessing{}: {}{}", whose, preprocessing.describe(), fit),
      preprocessing.guessed || preprocessing.order_guessed ? Note::Kind::guess : Note::Kind::info};
}

}  // namespace cnnscope
