#include "model/changes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "graph/kinds.h"
#include "graph/layer_sources.h"
#include "ops/elementwise.h"

namespace cnnscope {
namespace {

/// A value becomes itself where `keep` is not 0, plus `added`.
struct LayerChange {
  Tensor keep = Tensor::filled({}, 1);
  Tensor added = {};
};

Tensor kept_channels(const Feed& feed, const Layer& layer, const std::vector<int64_t>& zeroed) {
  if (zeroed.empty()) return Tensor::filled({}, 0);
  const Layout layout = feed.layout(layer.view);
  std::vector<float> keep(layout.channels, 1);
  for (const int64_t channel : zeroed) {
    if (channel < 0 || channel >= layout.channels) {
      fail<UsageError>("layer '{}' has no channel {}. Choose from 0 to {}", layer.name, channel,
                       layout.channels - 1);
    }
    keep[channel] = 0;
  }
  return layout.along_channels(keep);
}

std::string channels_in_words(const std::vector<int64_t>& channels) {
  if (channels.size() > 12) return counted(std::ssize(channels), "channel");
  return fmt::format("channel{} {}", channels.size() > 1 ? "s" : "", fmt::join(channels, ", "));
}

Tensor stored_values(const Graph& graph, const Layer& layer, const Tensor& given) {
  const Shape shape = graph.shape(layer.view);
  Shape own = given.shape();
  own.insert(own.begin(), shape.size() - std::min(shape.size(), own.size()), 1);
  if (!std::ranges::equal(own, shape, [](int64_t a, int64_t b) { return a == b || a == 1; })) {
    fail<UsageError>("layer '{}' has the shape {}, and was given values of {}", layer.name,
                     to_string(shape), to_string(given.shape()));
  }
  const Tensor stored = transposed(given.reshaped(own), inverse_order(layer.view.order));
  return {stored.shape(), stored.values()};
}

std::map<ValueId, LayerChange> changes_of(const Feed& feed, std::vector<Note>& notes) {
  const Graph& graph = *feed.graph;
  std::map<ValueId, LayerChange> changes;
  const auto change_of = [&](const Layer& layer, const std::string& what) -> LayerChange& {
    const ValueId id = layer.view.value;
    if (graph[id].constant || graph[id].type != DType::float32)
      fail<UsageError>(
          "layer '{}' holds constants or indices, which cannot be changed. Choose another",
          layer.name);
    bool is_read =
        std::ranges::any_of(graph.outputs, [&](const NamedView& x) { return x.view.value == id; });
    for (ValueId later = id + 1; later < graph.size() && !is_read; ++later)
      is_read = std::ranges::count(graph[later].inputs, id) > 0;
    if (!is_read && padding_of(graph[id]))
      fail<UsageError>(
          "layer '{}' is padding, which the next convolution does itself. Change the layer before "
          "it",
          layer.name);
    notes.push_back({fmt::format("what if: '{}' {}", layer.name, what)});
    if (const Layer* first = layer_naming(graph, id); first != &layer)
      notes.back().text +=
          fmt::format(", and so does '{}', whose values it only passes on", first->name);
    return changes[id];
  };
  for (const auto& [pattern, values] : feed.options.values) {
    const Layer& layer = feed.layer(pattern);
    change_of(layer, "has the given values") = {Tensor::filled({}, 0),
                                                stored_values(graph, layer, values)};
  }
  for (const auto& entry : feed.options.zero) {
    std::string pattern = entry.first;
    std::vector<int64_t> channels = entry.second;
    // TensorFlow ends its names in ":0", which the command line takes for a channel.
    const auto has_layer = [&](const std::string& name) {
      return std::ranges::count(graph.layers, name, &Layer::name) > 0;
    };
    if (channels.size() == 1 && !has_layer(pattern) &&
        has_layer(fmt::format("{}:{}", pattern, channels[0]))) {
      pattern = fmt::format("{}:{}", pattern, channels[0]);
      channels.clear();
    }
    std::vector<int> numbers = feed.select({&pattern, 1});
    if (numbers.size() < 2)
      numbers = {static_cast<int>(&feed.layer(pattern) - graph.layers.data())};
    for (const int number : numbers) {
      const Layer& layer = graph.layers[number];
      const Tensor keep = kept_channels(feed, layer, channels);
      LayerChange& change =
          change_of(layer, channels.empty() ? "has only zeros"
                                            : "has zeros in " + channels_in_words(channels));
      change.keep = elementwise(BinaryOp::multiply, change.keep, keep);
      if (change.added) change.added = elementwise(BinaryOp::keep_if, change.added, keep);
    }
  }
  return changes;
}

ChangedGraph with_changes(const Graph& original, const std::map<ValueId, LayerChange>& changes) {
  const auto graph = std::make_shared<Graph>();
  ChangedGraph result{graph};
  // By node: its copy, the value that its readers get, and where its own nodes start.
  std::vector<ValueId> copies;
  std::vector<ValueId> values;
  std::vector<ValueId> starts;
  for (ValueId id = 0; id < original.size(); ++id) {
    const Node& node = original[id];
    starts.push_back(graph->size());
    ValueId value = node.constant    ? graph->add_constant(node.constant, node.type)
                    : node.primitive ? graph->add(node.primitive, permuted(values, node.inputs))
                                     : graph->add_input(node.shape, node.type);
    copies.push_back(value);
    const auto apply = [&](BinaryOp op, const Tensor& operand, float neutral) {
      result.switches.push_back(graph->add_constant(Constant::of(operand)));
      result.neutral.push_back(Tensor::filled(operand.shape(), neutral));
      value = graph->add(std::make_shared<prim::Binary>(op), {value, result.switches.back()});
    };
    if (const auto change = changes.find(id); change != changes.end()) {
      apply(BinaryOp::keep_if, change->second.keep, 1);
      if (change->second.added) apply(BinaryOp::add, change->second.added, 0);
    }
    values.push_back(value);
  }
  starts.push_back(graph->size());
  graph->list_as(original);
  for (NamedView& input : graph->inputs) input.view.value = copies[input.view.value];
  for (View* view : graph->later_views()) view->value = values[view->value];
  for (Layer& layer : graph->layers) {
    layer.first_node = starts[layer.first_node];
    layer.end_node = starts[layer.end_node];
  }
  return result;
}

}  // namespace

std::shared_ptr<const ChangedGraph> changed_graph(const Feed& feed) {
  const auto make = [&] {
    std::vector<Note> notes;
    ChangedGraph changed = with_changes(*feed.graph, changes_of(feed, notes));
    changed.notes = std::move(notes);
    changed.original = feed.graph;
    return std::make_shared<const ChangedGraph>(std::move(changed));
  };
  if (!feed.options.values.empty()) return make();
  return ModelState::of(feed.model).changed_graphs.get({feed.graph, feed.options.zero}, make);
}

}  // namespace cnnscope
