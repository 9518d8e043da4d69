#include "formats/layer_list.h"

#include "core/error.h"
#include "core/input_limits.h"

namespace cnnscope {

Tensor known_values(const Expr& x) {
  if (!x.is_constant()) {
    fail<Unsupported>(
        "takes a shape, an index or a setting from values known only as the model runs");
  }
  if (element_count(x.shape()) > limits::kSpatialExtent) {
    fail<Unsupported>("takes more than {} indices", limits::kSpatialExtent);
  }
  return build::as_float(x).values();
}

std::vector<Expr> add_inputs(Graph& graph, std::span<const InputSpec> inputs,
                             std::span<const Shape> shapes) {
  if (shapes.size() != inputs.size()) {
    fail("the model takes {} inputs, not {}", inputs.size(), shapes.size());
  }
  std::vector<Expr> values;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const InputSpec& input = inputs[i];
    if (shapes[i].size() != input.shape.size()) {
      fail("input '{}' takes shape {}, not {}", input.name, to_string(input.shape),
           to_string(shapes[i]));
    }
    values.push_back(build::input(graph, input.name, shapes[i], input.channel_axis));
  }
  return values;
}

std::vector<Weight> weights_of_constant(std::span<const Weight> weights) {
  // Keeps a long chain of arithmetic on weights from taking quadratic time and memory.
  constexpr ptrdiff_t kMost = 64;
  return {weights.begin(), weights.begin() + std::min(std::ssize(weights), kMost)};
}

void note_weights(std::vector<Weight>& read, std::span<const Weight> operand, WeightRole role) {
  for (const Weight& weight : operand) {
    if (std::ranges::count(read, weight.values, &Weight::values) > 0) continue;
    read.push_back(weight);
    if (operand.size() == 1) read.back().role = role;
  }
}

std::string LayerList::claim(std::string name, int position) {
  if (positions_.size() >= limits::kLayers) {
    fail("the model is past the limit of {} layers", limits::kLayers);
  }
  // Names are distinct within one graph, but a branch or a function may repeat one.
  while (!positions_.emplace(name, position).second) name += fmt::format("#{}", positions_.size());
  return name;
}

int LayerList::channel_axis(const Expr& value) const {
  if (value.view.channel_axis >= 0) return value.view.channel_axis;
  // Three axes are mostly (batch, tokens or boxes, features), whatever the convention.
  return channels_last_ || value.rank() <= 3 ? value.rank() - 1 : 1;
}

Expr LayerList::stood_in(std::string_view name, const StandIn& stand_in,
                         std::vector<Expr> data) const {
  return within(fmt::format("the replacement for '{}'", name), [&] {
    if (data.empty()) fail<UsageError>("that node has no input that depends on the model's");
    const int channels = channel_axis(data[0]);
    for (Expr& x : data) {
      x = build::as_float(x);
      if (x.rank() > 0) x = build::move_axis(x, channel_axis(x), -1);
    }
    Expr result = stand_in(data);
    if (result.rank() == 0 || result.rank() != data[0].rank()) return result;
    return build::move_axis(result, -1, channels);
  });
}

void LayerList::add(std::string name, std::string_view type, const Expr& value, ValueId first_node,
                    std::vector<Weight> weights) {
  View view = value.view;
  view.channel_axis = channel_axis(value);
  name = claim(std::move(name), static_cast<int>(graph_.layers.size()));
  graph_.layers.push_back({std::move(name), std::string(type), std::move(view), first_node,
                           graph_.size(), std::move(weights)});
}

std::string LayerList::skip(SkippedLayer layer) {
  layer.name = claim(layer.name, -1);
  if (layer.blocked_by.empty()) layer.blocked_by = layer.name;
  return graph_.skipped.emplace_back(std::move(layer)).name;
}

std::string LayerList::skip(const std::string& name, SkippedNode& node) {
  const bool is_cause = node.blocked_by.empty();
  const std::string problem = fmt::format("({}) {}", node.type, node.trouble);
  std::string listed =
      skip({name, node.type, is_cause ? skip_cause(name, problem, node.replaceable) : "",
            node.blocked_by, std::exchange(node.weights, {})});
  if (is_cause) node.blocked_by = listed;
  return listed;
}

void LayerList::mark_output(const std::string& name) {
  const int position = positions_.at(name);
  if (position >= 0) graph_.outputs.push_back({name, graph_.layers[position].view});
}

}  // namespace cnnscope
