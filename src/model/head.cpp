#include "model/head.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <tuple>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "graph/gradient.h"
#include "graph/layer_sources.h"
#include "graph/pointwise.h"
#include "model/detector.h"
#include "model/statistics.h"

namespace cnnscope {
namespace {

using Activation = FinalActivation::Kind;

constexpr int64_t kTopClasses = 5;

/// A vector of at most this many values is too short to be an embedding.
constexpr int64_t kLongestShortVector = 32;
/// More channels than these are features, unless something shows that they are classes.
constexpr int64_t kMostMaskClasses = 191;

/// Exporters keep the names that people gave to outputs.
std::optional<Task> task_in_name(const std::string& name) {
  // A name such as "/features/classifier/Gemm" also says what lies around the output.
  const std::string own = name.substr(name.rfind('/') + 1);
  if (mentions(own, "class logit score prob")) return Task::classes;
  if (mentions(own, "embed feature latent z_mean hidden_state pooler")) return Task::embedding;
  if (mentions(own, "box coord landmark keypoint angle steer regress")) return Task::values;
  return {};
}

const Layer& before_argmax(const Graph& graph, const Layer& output) {
  ValueId id = output.view.value;
  while (only_rearranges(graph[id])) id = graph[id].inputs[0];
  if (!is_argmax(graph[id])) return output;
  const Layer* scores = layer_naming(graph, graph[id].inputs[0]);
  return scores ? *scores : output;
}

/// What gave a value its numbers, looking back through changes of shape.
const Node& behind_reshapes(const Graph& graph, ValueId value) {
  while (is_reshape(graph[value])) value = graph[value].inputs[0];
  return graph[value];
}

/// A vector of channels is still one when a reshape leaves it on an axis of positions.
Layout output_layout(const Feed& feed, View view) {
  const Layout usual = feed.layout(view);
  if (usual.is_placed()) return usual;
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
  choose_task(feed, named);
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

void Output::choose_task(const Feed& feed, const Layer& named) {
  const Graph& graph = *feed.graph;
  const int64_t channels = layout.channels;
  const bool is_map = layout.positions != 1;
  const Task of_classes = is_map ? Task::mask : Task::classes;
  const std::vector<Places> places =
      feed.inputs.empty() ? std::vector<Places>() : feed.main_positions()->of(layer->view.value);
  // An axis of positions is never an axis of classes.
  const bool runs_over_positions =
      layout.channel_axis >= 0 && !layout.is_placed() && !places.empty() &&
      places.back().varies_along(layer->view.order[layout.channel_axis]);
  const bool can_be_classes = channels > 0 && !runs_over_positions;
  // One row for each keypoint, say, is no map of a picture.
  const bool is_list = is_map && !feed.inputs.empty() && !layout.is_placed() &&
                       feed.main_input().layout.extents.size() >= 2 &&
                       std::ranges::count_if(layout.extents, [](int64_t n) { return n > 4; }) < 2;
  const bool can_be_picture =
      layout.extents.size() >= 2 && is_map && !is_list && (channels == 1 || channels == 3);

  if (const std::string& asked = feed.options.task; !asked.empty()) {
    const auto given =
        static_cast<Task>(std::ranges::find(task_names(), asked) - task_names().begin());
    if ((given == of_classes && can_be_classes) || (given == Task::picture && can_be_picture) ||
        given == Task::embedding) {
      task = given;
    }
    return;
  }

  const Loss loss = feed.network().info().loss;
  const std::optional<Task> by_name = task_in_name(layer->name);
  const bool is_features = ends_in_features(graph, layer->view.value);
  // A softmax chooses between classes, whatever it was trained with. One score cut from it does
  // not.
  const bool chooses = activation.kind == Activation::softmax;
  if (channels == 0 || (channels == 1 && chooses)) return;
  const bool is_sigmoid = activation.kind == Activation::sigmoid;
  const bool is_colour =
      can_be_picture && channels == 3 && !feed.inputs.empty() &&
      (feed.main_input().layout.channels == 3 || feed.main_input().layout.positions == 1);
  if (can_be_classes && (chooses || layer != &named || (!labels.empty() && !is_colour) ||
                         (loss == Loss::classes && feed.outputs().size() == 1))) {
    task = of_classes;
  } else if (by_name == Task::embedding) {
    task = Task::embedding;
  } else if (loss == Loss::quantities || by_name == Task::values || !can_be_classes) {
    task = can_be_picture                       ? Task::picture
           : is_features && runs_over_positions ? Task::embedding
                                                : Task::values;
  } else if (is_colour || (channels == 1 && !is_sigmoid && loss != Loss::classes)) {
    task = can_be_picture ? Task::picture : Task::values;
  } else if (is_sigmoid || ((by_name == Task::classes || loss == Loss::classes) && !is_features)) {
    task = of_classes;
    is_guess = is_map && loss != Loss::classes && by_name != Task::classes;
  } else if (!is_map && (channels == 1000 || channels == 1001) && feed.outputs().size() == 1 &&
             !rectifier_input(graph, layer->view.value)) {
    task = Task::classes;
  } else if (channels > kLongestShortVector &&
             (is_features || (is_map ? channels > kMostMaskClasses : channels % 64 == 0))) {
    task = Task::embedding;
    is_guess = !is_features;
  } else if (!is_map || layout.is_placed() || (places.empty() && !is_list)) {
    task = of_classes;
    is_guess = true;
    may_be_features = !is_map && (is_features || feed.outputs().size() > 1);
  }
}

std::vector<double> Output::probabilities(std::span<const float> scores, bool before_activation,
                                          bool* are_logits) const {
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  if (!std::isfinite(total)) return {};
  const bool is_sigmoid = activation.kind == Activation::sigmoid;
  // A softmax that is spelled out in other operations shows only in its values.
  const bool sums_to_one =
      scores.size() > 1 && std::ranges::min(scores) >= 0 && std::abs(total - 1) < 0.02;
  const bool logits = activation.kind == Activation::none
                          ? !sums_to_one
                          : before_activation || (activation.logarithmic && !is_sigmoid);
  if (are_logits) *are_logits = logits;
  std::vector<double> chances(scores.begin(), scores.end());
  if (logits) chances = probabilities_of(scores, !is_sigmoid && scores.size() > 1);
  for (double& chance : chances)
    chance = !logits && activation.logarithmic ? std::exp(chance) : chance;
  if (chances.size() == 1) chances.insert(chances.begin(), 1 - chances[0]);
  return chances;
}

std::optional<Predictions> Output::predict(const Tensor& stored, int64_t item) const {
  if (task != Task::classes) return {};
  const Tensor values = batch_item(layout.arranged(stored), layout.batch > 1 ? item : 0);
  bool logits = false;
  const std::vector<double> chances = probabilities(values.values(), false, &logits);
  if (chances.empty() || (logits && may_be_features)) return {};
  return Predictions{layer->name, logits, likeliest(chances, labels), assumption,
                     is_guess && logits};
}

std::vector<double> probabilities_of(std::span<const float> logits, bool choose) {
  std::vector<double> chances(logits.begin(), logits.end());
  const double highest = std::ranges::max(chances);
  double sum = 0;
  for (double& x : chances) sum += x = choose ? std::exp(x - highest) : 1 / (1 + std::exp(-x));
  for (double& x : chances) x /= choose ? sum : 1;
  return chances;
}

const std::vector<std::string>& task_names() {
  static const std::vector<std::string> names = {"classes", "boxes",     "mask",
                                                 "picture", "embedding", "values"};
  return names;
}

Head::Head(const Feed& feed, const ClassNames& names) : names_(names) {
  const std::string& asked = feed.options.task;
  if (asked.empty() || asked == "boxes") detector = feed.detector();
  for (const int number : feed.outputs()) {
    const Output output(feed, feed.graph->layers[number], names);
    if (std::ranges::count(outputs, output.number, &Output::number) == 0) outputs.push_back(output);
  }
  const auto is_as_asked = [&](const Output& output) {
    return task_names()[static_cast<size_t>(output.task)] == asked;
  };
  if (asked.empty() || detector || outputs.empty() || std::ranges::any_of(outputs, is_as_asked))
    return;
  fail<UsageError>("{}: no output can be read as {}: '{}' has the shape {}. Leave out {}",
                   feed.name(), asked, outputs[0].layer->name,
                   to_string(feed.graph->shape(outputs[0].layer->view)), option("task"));
}

std::vector<ValueId> Head::wanted() const {
  std::vector<ValueId> values;
  if (detector) {
    for (const CandidateTable& table : detector->tables) values.push_back(table.view.value);
  } else {
    for (const Output& output : outputs) values.push_back(output.layer->view.value);
  }
  return values;
}

const Output* Head::main_output(const Graph& graph, ValueId input) const {
  const std::vector<bool> depends = dependents_of(graph, input);
  const auto merit = [](const Output& output) {
    return std::tuple(output.has_classes() && !output.is_guess,
                      output.activation.kind != Activation::none, output.task != Task::values,
                      output.layout.positions == 1);
  };
  const Output* best = nullptr;
  for (const Output& output : outputs) {
    if (depends[output.layer->view.value] && (!best || merit(output) > merit(*best)))
      best = &output;
  }
  return best;
}

bool mentions(const std::string& name, std::string_view list) {
  return std::ranges::any_of(words(list), [&](std::string_view word) {
    return strcasestr(name.c_str(), std::string(word).c_str()) != nullptr;
  });
}

void require_fit(const ClassNames& names, std::span<const Output> outputs) {
  std::string sizes;
  for (const Output& output : outputs) {
    if (!names.are_given || !output.labels.empty()) return;
    if (!output.has_classes() && output.layout.positions != 1) continue;
    sizes += fmt::format("{}'{}' has {}", sizes.empty() ? "" : " and ", output.layer->name,
                         std::max<int64_t>(output.layout.channels, 2));
  }
  if (!sizes.empty()) names.fail_to_fit("output " + sizes);
}

}  // namespace cnnscope
