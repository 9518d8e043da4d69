// The model's answer, as the page draws it on the picture and lists it.
#include <algorithm>
#include <cmath>

#include "cnnscope/predict.h"
#include "features/viewer/inputs.h"
#include "features/viewer/packet.h"
#include "features/viewer/run.h"
#include "model/detections.h"
#include "render/photo.h"
#include "render/slices.h"

namespace cnnscope {
namespace {

constexpr size_t kMostListed = 100;
constexpr int64_t kOutputSide = 288;

/// What can be explained: classes, boxes, or the classes of a mask. A layer of -1 is the model's
/// main output.
nlohmann::json list_predictions(const Feed& feed, const Answer& answer) {
  nlohmann::json list = nlohmann::json::array();
  const auto add = [&](const auto& each, double probability) -> nlohmann::json& {
    const Rgb colour = class_colour(each.index);
    list.push_back({{"layer", -1},
                    {"index", each.index},
                    {"name", each.name()},
                    {"probability", probability},
                    {"colour", {colour.red, colour.green, colour.blue}}});
    return list.back();
  };
  // These come first, so that a mask's bytes are places in the list.
  for (const ClassArea& each : answer.areas) {
    if (list.size() < kMostListed) add(each, each.share);
  }
  for (const Detection& each : boxes_of(answer)) {
    if (list.size() < kMostListed) add(each, each.score)["box"] = each.box;
  }
  for (const Predictions& output : answer.classes) {
    for (const Prediction& each : output.top) {
      nlohmann::json& entry = add(each, each.probability);
      entry.erase("colour");
      if (output.guessed) entry["name"] = each.name() + " (a guess)";
      if (answer.task != "classes" || &output != answer.classes.data())
        entry["layer"] = &feed.layer(output.layer) - feed.graph->layers.data();
    }
  }
  return list;
}

/// For each pixel, its class's place in the list of predictions plus 1, or else 0.
nlohmann::json add_mask(Packet& packet, const Answer& answer, const Shape& input_size) {
  std::map<int64_t, float> places;
  for (size_t i = 0; i < std::min(answer.areas.size(), kMostListed); ++i)
    places[answer.areas[i].index] = static_cast<float>(i + 1);
  const Tensor& classes = answer.mask;
  Tensor numbers(classes.shape());
  std::ranges::transform(classes.values(), numbers.data(),
                         [&](float index) { return places[static_cast<int64_t>(index)]; });
  const Tensor shown = over_input(numbers, answer.mask_placement, input_size, Blend::nearest);
  std::string bytes(shown.size(), '\0');
  std::ranges::transform(shown.values(), bytes.begin(),
                         [](float place) { return static_cast<char>(place); });
  return {{"height", shown.shape()[0]}, {"width", shown.shape()[1]}, {"places", packet.add(bytes)}};
}

}  // namespace

nlohmann::json ViewerRun::add_answer(Packet& packet, const Answer& answer) const {
  nlohmann::json entry = {{"task", answer.task},
                          {"predictions", list_predictions(feed(), answer)},
                          {"values", answer.task == "classes" || answer.values.empty()
                                         ? ""
                                         : brief({.task = answer.task, .values = answer.values})}};
  if (answer.mask && !answer.mask_placement.grid.empty() && shows_main_input())
    entry["mask"] = add_mask(packet, answer, feed().main_input().layout.extents);
  if (answer.picture) {
    const Picture whole = pixel_picture(Slices(answer.picture).middle());
    const double factor = 1.0 * kOutputSide / std::max(whole.height, whole.width);
    entry["output"] = packet.add(factor < 1 ? scaled_picture(whole, factor) : whole);
  }
  return entry;
}

nlohmann::json ViewerRun::describe_classes(const NodeValues& known) const {
  const Graph& graph = *feed().graph;
  if (head_.detector) {
    const Detections found(JobState::of(job_), *head_.detector, values_of(head_.wanted(), known), 0,
                           shared_.names);
    return {{"count", found.classes()}, {"labels", found.labels}, {"layers", Shape()}};
  }
  const Output* output = head_.main_output(graph, feed().inputs[input_].node);
  if (!output || !output->has_classes())
    return {{"count", 0}, {"labels", Labels()}, {"layers", Shape()}};

  // The layers whose channels are the classes: the output, back to where their scores are made.
  ValueId first = unscaled(graph, output->activation.logits);
  while (moves_values(graph[first])) first = unscaled(graph, graph[first].inputs[0]);
  const std::vector<bool> follows = dependents_of(graph, first);
  const std::vector<bool> leads = ancestors_of(graph, output->layer->view.value);
  Shape layers;
  for (int64_t i = 0; i < std::ssize(graph.layers); ++i) {
    const View& view = graph.layers[i].view;
    if (follows[view.value] && leads[view.value] && layout_of(view).channels == output->classes())
      layers.push_back(i);
  }
  return {{"count", output->classes()}, {"labels", output->labels}, {"layers", layers}};
}

}  // namespace cnnscope
