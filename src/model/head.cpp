#include "model/head.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "graph/gradient.h"
#include "model/statistics.h"

namespace cnnscope {
namespace {

using Activation = FinalActivation::Kind;

constexpr int64_t kTopClasses = 5;

/// Exporters keep the names that people gave to outputs, and these are not those of classes.
bool is_named_as_quantity(const std::string& name) {
  // A name such as "/features/classifier/Gemm" also says what lies around the output.
  const std::string own = name.substr(name.rfind('/') + 1);
  const auto mentions = [&](const char* word) { return strcasestr(own.c_str(), word) != nullptr; };
  return std::ranges::none_of(std::array{"class", "logit", "score", "prob"}, mentions) &&
         std::ranges::any_of(std::array{"box", "coord", "landmark", "keypoint", "angle", "steer",
                                        "regress", "embed", "feature", "latent", "z_mean"},
                             mentions);
}

const Layer& before_argmax(const Graph& graph, const Layer& output) {
  ValueId id = output.view.value;
  while (only_rearranges(graph[id])) id = graph[id].inputs[0];
  if (!is_argmax(graph[id])) return output;
  const auto found = std::ranges::find(graph.layers, graph[id].inputs[0],
                                       [](const Layer& layer) { return layer.view.value; });
  return found == graph.layers.end() ? output : *found;
}

/// What gave a value its numbers, looking back through changes of shape.
const Node& behind_reshapes(const Graph& graph, ValueId value) {
  while (is_reshape(graph[value])) value = graph[value].inputs[0];
  return graph[value];
}

/// A vector of channels is still one when a reshape leaves it on an axis of positions.
Layout output_layout(const Feed& feed, View view) {
  const Layout usual = feed.layout(view);
  const Shape& source = behind_reshapes(*feed.graph, view.value).shape;
  const auto whole = std::ranges::find(usual.extents, usual.positions);
  if (usual.channels == 1 && usual.positions > 1 && whole != usual.extents.end() &&
      source.back() == usual.positions) {
    view.channel_axis = usual.axes[whole - usual.extents.begin()];
  }
  return feed.layout(view);
}

std::vector<Prediction> likeliest(const std::vector<double>& probabilities, const Labels& labels) {
  const std::vector<int64_t> order = strongest_first(std::ssize(probabilities), kTopClasses,
                                                     [&](int64_t i) { return probabilities[i]; });
  std::vector<Prediction> top;
  top.reserve(order.size());
  for (const int64_t i : order)
    top.push_back({i, labels.empty() ? "" : labels[i], probabilities[i]});
  return top;
}

}  // namespace

Output::Output(const Feed& feed, const Layer& named, const ClassNames& names)
    : layer(&before_argmax(*feed.graph, named)),
      number(static_cast<int>(layer - feed.graph->layers.data())),
      layout(output_layout(feed, layer->view)),
      activation(final_activation(*feed.graph, layer->view.value)),
      labels(labels_for(names.names, std::max<int64_t>(layout.channels, 2)).value_or(Labels())) {
  // A softmax chooses between classes, whatever it was trained with. One score cut from it does
  // not.
  const bool chooses = activation.kind == Activation::softmax;
  const bool is_one_score = activation.kind == Activation::sigmoid || (!chooses && !labels.empty());
  if (layout.channels == 0 || (layout.channels == 1 && !is_one_score)) return;
  if (layout.positions != 1) {
    const bool is_picture = layout.channels == 3 && feed.main_input().layout.channels == 3;
    if (chooses || !is_picture) task = Task::mask;
    return;
  }
  const bool is_quantity = feed.network().info().regresses || is_named_as_quantity(layer->name);
  if (is_quantity && !chooses && labels.empty()) return;
  task = Task::classes;
  const Node& last = behind_reshapes(*feed.graph, layer->view.value);
  const bool is_pooled = layer->type.find("Pooling") != std::string::npos;
  const bool is_activated = unary_function(last) && !unary_function(last, UnaryOp::log);
  may_be_features = activation.kind == Activation::none && labels.empty() &&
                    (feed.outputs().size() > 1 || is_pooled || is_activated);

  // Last, as assumed names are no evidence of what the output is.
  if (!labels.empty() || names.are_given || may_be_features) return;
  if (std::optional<AssumedNames> assumed = assumed_names(task, classes())) {
    labels = std::move(assumed->labels);
    assumption = Note{fmt::format("class names: {}'s are assumed, as '{}' has {} classes. Give "
                                  "others with {}",
                                  assumed->data_set, layer->name, classes(), option("labels")),
                      Note::Kind::guess};
  }
}

std::optional<Predictions> Output::predict(const Tensor& stored, int64_t item) const {
  if (task != Task::classes) return {};
  const Tensor values = batch_item(layout.arranged(stored), layout.batch > 1 ? item : 0);
  std::vector<double> scores(values.values().begin(), values.values().end());
  const bool is_log_sigmoid = activation.logarithmic && activation.kind == Activation::sigmoid;
  for (double& score : scores) score = is_log_sigmoid ? std::exp(score) : score;
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  if (!std::isfinite(total)) return {};

  // A softmax that is spelled out in other operations shows only in its values.
  const auto [lowest, highest] = std::ranges::minmax(scores);
  const bool sums_to_one = scores.size() > 1 && lowest >= 0 && std::abs(total - 1) < 0.02;
  const bool logits = activation.kind == Activation::none
                          ? !sums_to_one
                          : activation.logarithmic && !is_log_sigmoid;
  if (logits && may_be_features) return {};
  if (scores.size() == 1) {
    const double chance = logits ? 1 / (1 + std::exp(-highest)) : highest;
    scores = {1 - chance, chance};
  } else if (logits) {
    double sum = 0;
    for (double& score : scores) sum += score = std::exp(score - highest);
    for (double& score : scores) score /= sum;
  }
  return Predictions{layer->name, logits, likeliest(scores, labels), assumption};
}

Head::Head(const Feed& feed, const ClassNames& names) {
  for (const int number : feed.outputs())
    outputs.emplace_back(feed, feed.graph->layers[number], names);
}

std::vector<int> Head::class_layers() const {
  std::vector<int> numbers;
  for (const Output& output : outputs) {
    if (output.task == Task::classes && std::ranges::count(numbers, output.number) == 0)
      numbers.push_back(output.number);
  }
  return numbers;
}

std::optional<Predictions> Head::predict(const LayerValues& layer, int64_t item) const {
  const auto output = std::ranges::find(outputs, layer.index, &Output::number);
  return output == outputs.end() ? std::nullopt : output->predict(layer.stored, item);
}

const Output* Head::main_output(const Graph& graph, ValueId input) const {
  const std::vector<bool> depends = dependents_of(graph, input);
  const auto merit = [](const Output& output) {
    return std::pair(output.activation.kind != Activation::none, output.layout.positions == 1);
  };
  const Output* best = nullptr;
  for (const Output& output : outputs) {
    if (depends[output.layer->view.value] && (!best || merit(output) > merit(*best)))
      best = &output;
  }
  return best;
}

void require_fit(const ClassNames& names, std::span<const Output> outputs) {
  std::string sizes;
  for (const Output& output : outputs) {
    if (!names.are_given || !output.labels.empty()) return;
    if (output.task == Task::values && output.layout.positions != 1) continue;
    sizes += fmt::format("{}'{}' has {}", sizes.empty() ? "" : " and ", output.layer->name,
                         std::max<int64_t>(output.layout.channels, 2));
  }
  if (sizes.empty()) return;
  fail("{}: holds {} class names, and output {} classes. Give one name for each, in order",
       names.file.empty() ? option("labels") : names.file.string(), names.names.size(), sizes);
}

}  // namespace cnnscope
