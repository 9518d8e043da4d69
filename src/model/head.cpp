#include "model/head.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/text.h"
#include "features/explain/target.h"
#include "graph/kinds.h"
#include "model/job.h"

namespace cnnscope {
namespace {

constexpr int64_t kTopClasses = 5;

/// What gave a layer its values, looking back through changes of shape.
const Node& last_node(const Graph& graph, int layer) {
  const Node* node = &graph[graph.layers[layer].view.value];
  while (is_reshape(*node)) node = &graph[node->inputs[0]];
  return *node;
}

/// Of one item, where a layer is a plain vector for each; otherwise 0.
int64_t vector_size(const Shape& shape, int64_t batch) {
  if (shape.empty() || element_count(shape) == 0 || (shape[0] != batch && batch != 1)) return 0;
  const int64_t size = element_count(shape) / batch;
  return size == 1 || std::ranges::find(shape, size) != shape.end() ? size : 0;
}

std::vector<Prediction> likeliest(const std::vector<double>& probabilities, const Labels& labels) {
  std::vector<int64_t> order(probabilities.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return probabilities[i]; });
  order.resize(std::min(kTopClasses, std::ssize(order)));
  std::vector<Prediction> top;
  top.reserve(order.size());
  for (const int64_t i : order)
    top.push_back({i, labels.empty() ? "" : labels[i], probabilities[i]});
  return top;
}

}  // namespace

ClassOutputs::ClassOutputs(const Job& job, const Labels& labels,
                           const std::filesystem::path& labels_file) {
  std::string sizes;
  bool labelled = false;
  for (const int layer : job.outputs()) {
    const LayerInfo& info = job.layers()[layer];
    Output output{vector_size(info.shape, job.batch())};
    if (output.size == 0) continue;
    const Node& last = last_node(*feed_of(job).graph, layer);
    const int64_t classes = std::max<int64_t>(output.size, 2);
    output.labels = labels_for(labels, classes).value_or(Labels());
    const bool regresses = is_quantity(feed_of(job).network().info(), info.name);
    // A softmax still chooses between classes, whatever it was trained with.
    output.holds_quantities =
        regresses && output.labels.empty() &&
        final_activation(*feed_of(job).graph, feed_of(job).graph->layers[layer].view.value).kind !=
            FinalActivation::Kind::softmax;
    output.sigmoid = unary_function(last, UnaryOp::sigmoid) != nullptr;
    // Without names, a raw vector could as well be features, a code or one of several heads.
    const bool pooled_features = info.type.find("Pooling") != std::string::npos;
    const bool activated = unary_function(last) && !unary_function(last, UnaryOp::log);
    output.may_be_logits =
        !output.labels.empty() ||
        (job.outputs().size() == 1 && output.size > 1 && !pooled_features && !activated);
    labelled |= !output.labels.empty();
    sizes += fmt::format("{}'{}' has {}", sizes.empty() ? "" : " and ", info.name, classes);
    outputs_[layer] = std::move(output);
  }
  if (!labels_file.empty() && !labelled && !outputs_.empty()) {
    fail("{}: holds {} class names, and output {} classes. Give one name for each, in order",
         labels_file.string(), labels.size(), sizes);
  }
}

std::vector<int> ClassOutputs::layers() const {
  std::vector<int> numbers;
  numbers.reserve(outputs_.size());
  for (const auto& entry : outputs_) numbers.push_back(entry.first);
  return numbers;
}

std::optional<Predictions> ClassOutputs::predict(const LayerValues& layer, int64_t item) const {
  const auto found = outputs_.find(layer.index);
  if (found == outputs_.end() || found->second.holds_quantities) return std::nullopt;
  const Output& output = found->second;
  const Tensor values = layer.channels_last();
  const float* first = values.data() + item * output.size;
  std::vector<double> scores(first, first + output.size);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  if (!std::isfinite(total)) return std::nullopt;

  // A quantised softmax sums to 1 only roughly.
  const auto [lowest, highest] = std::ranges::minmax(scores);
  const bool sums_to_one = output.size > 1 && lowest >= 0 && std::abs(total - 1) < 0.02;
  const bool logits = !output.sigmoid && !sums_to_one;
  if (logits && !output.may_be_logits) return std::nullopt;
  if (output.size == 1) {
    const double chance = logits ? 1 / (1 + std::exp(-highest)) : highest;
    scores = {1 - chance, chance};
  } else if (logits) {
    double sum = 0;
    for (double& score : scores) sum += score = std::exp(score - highest);
    for (double& score : scores) score /= sum;
  }
  return Predictions{layer.name, logits, likeliest(scores, output.labels)};
}

}  // namespace cnnscope
