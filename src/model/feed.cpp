#include "model/feed.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "media/pixels.h"
#include "model/changes.h"
#include "model/conventions.h"
#include "model/detector.h"
#include "model/head.h"
#include "model/preprocess.h"

namespace cnnscope {
namespace {

std::shared_ptr<const ModelState::Listing> list_layers(const Graph& graph) {
  auto listing = std::make_shared<ModelState::Listing>();
  std::unordered_map<std::string_view, int> numbers;
  for (const Layer& layer : graph.layers) {
    numbers[layer.name] = static_cast<int>(listing->layers.size());
    listing->layers.push_back(
        {layer.name, layer.type, graph.shape(layer.view), layer.view.channel_axis, layer.module});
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

/// Nothing unless the model ends in vectors alone, and one of them holds classes.
std::optional<int64_t> classifier_side(const Model& model) {
  const Network& network = ModelState::of(model).network;
  try {
    const Feed feed(model, {{.preprocess = "raw"}}, nominal_graph(network),
                    first_picture_alone(network.info()));
    bool classifies = false;
    const Head head(feed, {});
    for (const Output& output : head.outputs) {
      if (head.detector || output.layout.positions != 1) return {};
      classifies |= output.task == Task::classes && !output.may_be_features;
    }
    return classifies ? std::optional(usual_side(*feed.graph)) : std::nullopt;
  } catch (const Error&) {
    return {};
  }
}

/// Empty where the model's own size, or any near the usual one, will do.
Shape nominal_size(const Model& model, const PictureOptions& options) {
  const ModelState& state = ModelState::of(model);
  for (const InputSpec& input : state.network.info().inputs) {
    if (!options.size.empty() || !picture_axes(input) || !leaves_size_open(input)) continue;
    if (const StatedInput* stated = state.stated.of(input)) return stated->size_for({1, 1});
    if (const int64_t side = classifier_side(model).value_or(kUsualSide); side != kUsualSide)
      return {side, side};
  }
  return options.size;
}

}  // namespace

Feed::Feed(const Model& model, const RunOptions& options)
    : Feed(model, options,
           within(model.path().string(),
                  [&] {
                    return nominal_graph(ModelState::of(model).network,
                                         nominal_size(model, options.picture));
                  }),
           first_picture_alone(ModelState::of(model).network.info())) {}

Feed::Feed(Model loaded, RunOptions asked, GraphPtr lowered, const std::vector<bool>& pictures)
    : model(std::move(loaded)), options(std::move(asked)), graph(std::move(lowered)) {
  listing_ = ModelState::of(model).listings.get(graph, [&] { return list_layers(*graph); });
  check_pixel_options(options.picture.pixels);
  if (!options.task.empty() && std::ranges::count(task_names(), options.task) == 0) {
    fail<UsageError>("there is no task '{}'{}", options.task,
                     suggestion(options.task, task_names()));
  }
  const ModelInfo& info = network().info();
  const auto prominence = [&](int i) {
    return pictures[i] ? SIZE_MAX : info.inputs[i].shape.size();
  };
  for (int i = 0; i < std::ssize(info.inputs); ++i) {
    const View& view = graph->inputs[i].view;
    inputs.push_back(
        {i, view.value, input_layout(info.inputs[i], *graph, view, pictures[i]), pictures[i]});
    if (prominence(i) > prominence(main_input_)) main_input_ = i;
  }
  follow_inputs();
  if (!inputs.empty()) batch = main_input().layout.batch;
  for (InputFeed& input : inputs) {
    if (!input.is_picture) continue;
    const int i = input.number;
    input.preprocessing =
        within(name(), [&] { return choose_preprocessing(*this, i, options.picture); });
    notes.push_back(preprocessing_note(of_input(input), input.preprocessing));
  }
  if (std::ranges::count(pictures, true) > 0)
    std::ranges::copy(ModelState::of(model).stated.notes, std::back_inserter(notes));
  for (const std::string& warning : graph->warnings)
    notes.push_back({"warning: " + warning, Note::Kind::warning});

  for (const auto& mask : options.picture.masks) {
    if (!(mask[2] > mask[0] && mask[3] > mask[1]))
      fail<UsageError>(
          "a mask is X0,Y0,X1,Y1 in the picture's pixels, from its top left to its bottom right");
    if (inputs.empty() || main_input().layout.extents.size() != 2)
      fail<UsageError>("{}: its input is no picture, so there is nothing to mask. Leave out {}",
                       name(), option("mask"));
    inputs[main_input_].masks.push_back(mask);
    notes.push_back({fmt::format("what if: {:g} is masked", fmt::join(mask, ", "))});
  }
  // Last, since the preprocessing is read from the model as it is.
  if (options.zero.empty() && options.values.empty()) return;
  changes = changed_graph(*this);
  graph = changes->graph;
  notes.insert(notes.end(), changes->notes.begin(), changes->notes.end());
  follow_inputs();
}

void Feed::follow_inputs() {
  for (InputFeed& input : inputs) {
    const Layout& own = input.layout;
    input.node = graph->inputs[input.number].view.value;
    input.positions =
        ModelState::of(model).positions.get({graph, input.node, own.batch_axis, own.axes}, [&] {
          return std::make_shared<const Positions>(graph, input.node, own.batch_axis, own.axes);
        });
  }
}

std::string Feed::of_input(const InputFeed& input) const {
  return inputs.size() > 1 ? fmt::format(" of '{}'", graph->inputs[input.number].name) : "";
}

const Preprocessing& Feed::preprocessing() const {
  static const Preprocessing none;
  return inputs.empty() ? none : main_input().preprocessing;
}

Layout Feed::layout(const View& view) const {
  return inputs.empty() ? Layout(*graph, view, batch) : layout(view, main_input());
}

Layout Feed::layout(const View& view, const InputFeed& input) const {
  return follows_positions ? Layout(*input.positions, view, batch) : Layout(*graph, view, batch);
}

std::shared_ptr<const Positions> Feed::main_positions() const {
  return inputs.empty() ? nullptr : main_input().positions;
}

std::shared_ptr<const Detector> Feed::detector() const {
  if (inputs.empty()) return nullptr;
  if (options.task == "boxes") return find_detector(*this);
  return ModelState::of(model).detectors.get(main_positions(),
                                             [&] { return find_detector(*this); });
}

const InputFeed& Feed::input(const std::string& wanted) const {
  if (wanted.empty()) return main_input();
  std::vector<std::string> names;
  for (const InputFeed& each : inputs) {
    if (names.emplace_back(graph->inputs[each.number].name) == wanted) return each;
  }
  fail<UsageError>("{}: there is no input '{}'{}", name(), wanted, suggestion(wanted, names));
}

Shape open_size(const Model& model, const InputSpec& input, const Shape& own) {
  if (const StatedInput* stated = ModelState::of(model).stated.of(input)) {
    if (Shape size = stated->size_for(own); !size.empty()) return size;
  }
  // A classifier has learnt how large things are, and knows none of them in a large photograph. A
  // small picture may well be of the size that it learnt on.
  const std::optional<int64_t> side =
      std::ranges::max(own) > kUsualSide ? classifier_side(model) : std::nullopt;
  return side ? Shape(2, *side) : own;
}

Note preprocessing_note(std::string_view whose, const Preprocessing& preprocessing) {
  const std::string fit =
      preprocessing.fit.size.empty() ? "" : ". The picture is " + preprocessing.fit.describe();
  return {fmt::format("preprocessing{}: {}{}", whose, preprocessing.describe(), fit),
          preprocessing.has_guess() ? Note::Kind::guess : Note::Kind::info};
}

}  // namespace cnnscope
