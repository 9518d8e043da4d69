#include "features/diff/side.h"

#include <algorithm>
#include <optional>

#include "core/shape.h"
#include "features/diff/convolutions.h"
#include "graph/kinds.h"
#include "graph/layer_sources.h"
#include "graph/pointwise.h"
#include "model/layout.h"
#include "ops/elementwise.h"

namespace cnnscope::diffing {
namespace {

/// Integers that stand for (integer - zero) * scale.
struct Codes {
  float scale;
  float zero;
};

/// How a node's value came about.
struct Lineage {
  /// The node whose values it holds, perhaps transposed.
  ValueId root;
  ValueId origin;
  std::string_view kind;
  int steps = 0;
  /// How many functions that are not linear were applied since the origin.
  int bends = 0;
  std::optional<Codes> codes = {};
  int factors = 0;
  int offsets = 0;
};

/// A node's second operand, if it does `op` with a single constant.
std::optional<float> scalar_operand(const Graph& graph, ValueId id, BinaryOp op) {
  const auto* binary = dynamic_cast<const prim::Binary*>(graph[id].primitive.get());
  if (!binary || binary->op() != op) return {};
  const Node& operand = graph[graph[id].inputs[1]];
  if (!operand.constant || element_count(operand.shape) != 1) return {};
  return operand.constant->tensor().data()[0];
}

/// For a node that is clamp(round(x / scale) + zero): x's lineage, with the codes.
std::optional<Lineage> quantised_lineage(const Graph& graph, ValueId id,
                                         const std::vector<Lineage>& lineages) {
  const UnaryFunction* clamp = unary_function(graph[id], UnaryOp::clamp);
  if (!clamp) return {};
  ValueId node = graph[id].inputs[0];
  const std::optional<float> zero = scalar_operand(graph, node, BinaryOp::add);
  if (zero) node = graph[node].inputs[0];
  if (!unary_function(graph[node], UnaryOp::round)) return {};
  node = graph[node].inputs[0];
  const std::optional<float> scale = scalar_operand(graph, node, BinaryOp::divide);
  if (!scale) return {};
  Lineage lineage = lineages[graph[node].inputs[0]];
  lineage.root = id;
  lineage.codes = {*scale, zero.value_or(0)};
  // Quantisers drop a ReLU, as a range that starts at zero does its work.
  if (clamp->a == zero.value_or(0)) ++lineage.bends;
  return lineage;
}

Lineage lineage_of(const Graph& graph, ValueId id, const std::vector<Lineage>& lineages,
                   const std::vector<int>& stages) {
  const Node& node = graph[id];
  if (!node.primitive) return {id, id, node.constant ? "constant" : "input"};
  if (const auto quantised = quantised_lineage(graph, id, lineages)) return *quantised;
  std::vector<ValueId> operands = node.inputs;
  std::erase_if(operands, [&](ValueId operand) { return graph[operand].constant != nullptr; });
  Lineage lineage = lineages[operands[0]];
  const std::string_view kind = node.primitive->name();
  const bool same_extents =
      without_unit_axes(node.shape) == without_unit_axes(graph[operands[0]].shape);
  if (kind == "transpose" || kind == "cast" || (kind == "reshape" && same_extents)) return lineage;

  const Lineage& other = lineages[operands.back()];
  const auto* binary = dynamic_cast<const prim::Binary*>(node.primitive.get());
  if (kind == "unary" || (binary && other.origin == lineage.origin)) {
    const auto applies = [&](BinaryOp one, BinaryOp another) {
      return binary && operands.size() == 1 && (binary->op() == one || binary->op() == another);
    };
    lineage.root = id;
    lineage.codes.reset();
    lineage.bends = std::max(lineage.bends, other.bends);
    ++(applies(BinaryOp::multiply, BinaryOp::divide) ? lineage.factors
       : applies(BinaryOp::add, BinaryOp::subtract)  ? lineage.offsets
                                                     : lineage.bends);
    return lineage;
  }
  int steps = 0;
  for (const ValueId operand : operands) {
    if (stages[operand] != stages[id]) continue;
    steps = std::max(steps, lineages[operand].steps + (kind == "reshape" ? 0 : 1));
  }
  const bool keeps_codes = kind == "reshape" || kind == "max pool";
  // A convolution that starts no stage has no twin.
  return {id,    id, kind == "convolution" && steps > 0 ? "lone convolution" : kind,
          steps, 0,  keeps_codes ? lineage.codes : std::nullopt};
}

LayerValues decoded(LayerValues layer, const std::optional<Codes>& codes) {
  if (!codes || layer.stored.type() != DType::float32) return layer;
  layer.stored =
      elementwise(BinaryOp::multiply,
                  elementwise(BinaryOp::subtract, layer.stored, Tensor::filled({}, codes->zero)),
                  Tensor::filled({}, codes->scale));
  return layer;
}

/// `source` is that of the one layer or input that the layer reads, or null.
Role role_of(const Lineage& own, const Lineage* source, int stage) {
  Role role{stage, own.origin, own.kind, own.steps, own.bends > 0};
  role.is_alias = source && own.root == source->root;
  role.is_pointwise = source && own.origin == source->origin;
  role.factors = own.factors;
  role.offsets = own.offsets;
  role.quantises = own.codes.has_value();
  role.dequantises = role.is_pointwise && source->codes && !own.codes;
  role.is_affine = role.is_pointwise && own.bends == source->bends && !own.codes && !source->codes;
  return role;
}

void link_layers(Side& side) {
  side.ancestry.assign(side.size(), std::vector<bool>(side.size()));
  for (int i = 0; i < side.size(); ++i) {
    SideLayer& layer = side.layers[i];
    layer.base = layer.role.is_alias && !layer.sources.empty() ? side[layer.sources[0]].base : i;
    for (const int source : layer.sources) {
      side.layers[source].readers.push_back(i);
      std::vector<bool>& known = side.ancestry[i];
      if (source == layer.sources[0]) known = side.ancestry[source];
      for (int j = 0; source != layer.sources[0] && j < source; ++j) {
        if (side.ancestry[source][j]) known[j] = true;
      }
      known[source] = true;
    }
  }
}

/// Fills in the parts of each role that depend on the layer's readers.
void look_ahead(Side& side) {
  std::vector<std::vector<int>> users(side.size());
  std::vector<bool> is_output(side.size());
  for (int i = 0; i < side.size(); ++i) {
    if (side[i].is_output) is_output[side[i].base] = true;
    if (side[i].role.is_alias) continue;
    for (const int source : side[i].sources) users[side[source].base].push_back(i);
  }
  for (int i = side.size() - 1; i >= 0; --i) {
    SideLayer& layer = side.layers[i];
    const std::vector<int>& next = users[layer.base];
    layer.role.continues = next.size() == 1 && side[next[0]].role.is_affine;
    if (layer.role.continues) {
      const Role& after = side[next[0]].role;
      layer.role.factors_left = after.factors + after.factors_left - layer.role.factors;
    }
    layer.role.is_cut_off =
        !side.graph->skipped.empty() && !is_output[layer.base] &&
        std::ranges::all_of(next, [&](int user) {
          return side[user].role.is_cut_off && side[user].role.stage == layer.role.stage;
        });
    layer.role.ends = is_output[layer.base] || std::ranges::any_of(next, [&](int user) {
                        return side[user].role.origin != layer.role.origin;
                      });
  }
}

LayerValues plain_layer(const Tensor& values, int channel_axis) {
  return {.stored = values, .order = identity_order(values.rank()), .channel_axis = channel_axis};
}

}  // namespace

Side model_side(const Graph& graph, const std::vector<LayerValues>& values,
                const std::vector<ValueId>& convolutions, std::span<const Tensor> inputs) {
  std::vector<int> numbers(graph.size(), -1);
  for (int i = 0; i < std::ssize(convolutions); ++i) numbers[convolutions[i]] = i;
  const std::vector<int> stages = stages_of(graph, numbers);
  std::vector<Lineage> lineages;
  lineages.reserve(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    lineages.push_back(lineage_of(graph, id, lineages, stages));
  }

  Side side{&graph};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int axis = graph.inputs[i].view.channel_axis;
    side.layers.push_back(
        {.info = {graph.inputs[i].name, "input", inputs[i].shape(), axis},
         .values = {plain_layer(inputs[i], axis < 0 ? inputs[i].rank() - 1 : axis), true},
         .is_input = true});
  }
  const int first = side.size();
  const std::vector<std::vector<int>> sources = layer_sources(graph);
  for (const LayerValues& layer : values) {
    const ValueId node = graph.layers[layer.index].view.value;
    const Lineage& own = lineages[node];
    const std::vector<int>& read = sources[layer.index];
    const Lineage* source = nullptr;
    if (read.size() == 1 && read[0] >= 0) source = &lineages[graph.layers[read[0]].view.value];
    if (read.size() == 1 && read[0] < 0 && own.kind == "input") source = &lineages[own.origin];
    SideLayer& added = side.layers.emplace_back(
        SideLayer{{layer.name, layer.type, layer.shape(), layer.channel_axis},
                  {decoded(layer, own.codes), true},
                  role_of(own, source, stages[node])});
    for (const int earlier : read) {
      if (earlier >= 0) added.sources.push_back(first + earlier);
      for (int input = 0; earlier < 0 && input < first; ++input) added.sources.push_back(input);
    }
    added.is_output = std::ranges::count(graph.outputs, layer.name, &NamedView::name) > 0;
    added.values.has_one_order = added.is_output && added.info.shape.size() >= 4 &&
                                 added.info.shape[layer.channel_axis] == 1;
  }
  link_layers(side);
  look_ahead(side);
  return side;
}

Side recorded_side(const std::vector<NamedArray>& arrays) {
  Side side;
  for (const NamedArray& array : arrays) {
    if (!array.problem.empty()) continue;
    const int last = array.values.rank() - 1;
    side.layers.push_back({{array.name, "array", array.values.shape(), last},
                           {plain_layer(array.values, last), false}});
    if (side.size() > 1) side.layers.back().sources = {side.size() - 2};
  }
  link_layers(side);
  return side;
}

}  // namespace cnnscope::diffing
