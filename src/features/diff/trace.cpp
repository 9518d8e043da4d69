#include "features/diff/trace.h"

#include <algorithm>
#include <set>

#include "core/shape.h"
#include "graph/kinds.h"
#include "graph/layer_sources.h"

namespace cnnscope::diffing {
namespace {

/// `stage` is the node's own number as a matched convolution, or -1.
Lineage lineage_of(const Graph& graph, ValueId id, const std::vector<Lineage>& lineages,
                   int stage) {
  const Node& node = graph[id];
  if (!node.primitive) return {&node, &node};
  if (const auto quantizer = quantizer_at(graph, id); quantizer && quantizer->codes) {
    Lineage lineage = lineages[quantizer->source];
    lineage.root = &node;
    if (lineage.codes && quantizer->codes == IntegerCodes()) return lineage;
    lineage.codes = quantizer->codes;
    // Exporters drop a ReLU where a range that starts at zero does its work.
    if (quantizer->lowest == quantizer->codes->zero) ++lineage.nonlinearities;
    return lineage;
  }
  std::vector<ValueId> operands = node.inputs;
  std::erase_if(operands, [&](ValueId operand) { return graph[operand].constant != nullptr; });
  Lineage lineage = lineages[operands[0]];
  const bool keeps_axes =
      without_unit_axes(node.shape) == without_unit_axes(graph[operands[0]].shape);
  if (is_reshape(node) ? keeps_axes : only_rearranges(node) || is_cast(node)) return lineage;

  // Resized integers are rounded to whole ones, which stand for what they did.
  const Lineage& at_origin = lineages[lineage.origin - &graph[0]];
  if (is_quantization_rounding(node) && is_resampling(*lineage.origin) && at_origin.codes)
    return at_origin;

  const Lineage& other = lineages[operands.back()];
  const std::optional<BinaryOp> op = binary_op(node);
  if (unary_function(node) || (op && other.origin == lineage.origin)) {
    const bool by_constant = operands.size() == 1;
    const bool scales = by_constant && (op == BinaryOp::multiply || op == BinaryOp::divide);
    const bool shifts = by_constant && (op == BinaryOp::add || op == BinaryOp::subtract);
    lineage.root = &node;
    lineage.codes.reset();
    lineage.nonlinearities = std::max(lineage.nonlinearities, other.nonlinearities);
    ++(scales ? lineage.factors : shifts ? lineage.offsets : lineage.nonlinearities);
    return lineage;
  }
  Lineage fresh{&node, &node, stage};
  for (const ValueId operand : operands)
    fresh.stage = std::max(fresh.stage, lineages[operand].stage);
  for (const ValueId operand : operands) {
    if (lineages[operand].stage != fresh.stage) continue;
    fresh.steps = std::max(fresh.steps, lineages[operand].steps + (is_reshape(node) ? 0 : 1));
  }
  const auto is_coded_alike = [&](ValueId x) { return lineages[x].codes == lineage.codes; };
  if (passes_scaling(node) && std::ranges::all_of(operands, is_coded_alike))
    fresh.codes = lineage.codes;
  return fresh;
}

/// Rounding whose integers are no layer is no step of its own, unless it does a ReLU's work.
std::optional<Lineage> lineage_through_rounding(const Graph& graph, ValueId id,
                                                const std::vector<Lineage>& lineages,
                                                const std::vector<bool>& is_layer) {
  const std::optional<ValueId> source = rounded_source(graph, id);
  if (!source) return {};
  Lineage lineage = lineages[*source];
  for (ValueId inner = graph[id].inputs[0]; inner != *source; inner = graph[inner].inputs[0]) {
    if (is_layer[inner]) return {};
    const std::optional<Quantizer> quantizer = quantizer_at(graph, inner);
    if (!quantizer || !quantizer->rectifies) continue;
    lineage.root = &graph[id];
    ++lineage.nonlinearities;
  }
  return lineage;
}

/// `source` is that of the one layer or input that the layer reads.
Role role_after(const Lineage& source, const Lineage& own) {
  Role role{own};
  role.is_alias = own.root == source.root;
  role.is_pointwise = own.origin == source.origin;
  role.dequantises = role.is_pointwise && source.codes && !own.codes;
  role.is_affine = role.is_pointwise && own.nonlinearities == source.nonlinearities && !own.codes &&
                   !source.codes;
  return role;
}

void append(Trace& trace, TracedLayer layer) {
  const int index = trace.size();
  layer.base = layer.role.is_alias && !layer.sources.empty() ? trace[layer.sources[0]].base : index;
  for (const int source : layer.sources) trace.layers[source].readers.push_back(index);
  trace.layers.push_back(std::move(layer));
}

/// Fills in the parts of each role that depend on the layer's readers, looking through aliases.
void look_ahead(Trace& trace) {
  std::vector<std::vector<const Role*>> users(trace.size());
  std::vector<bool> is_output(trace.size());
  for (const TracedLayer& layer : trace.layers) {
    if (layer.is_output) is_output[layer.base] = true;
    if (layer.role.is_alias) continue;
    for (const int source : layer.sources) users[trace[source].base].push_back(&layer.role);
  }
  for (int i = trace.size() - 1; i >= 0; --i) {
    Role& role = trace.layers[i].role;
    const int base = trace[i].base;
    const std::vector<const Role*>& next = users[base];
    const auto starts_anew = [&](const Role* user) { return user->origin != role.origin; };
    role.is_foldable = next.size() == 1 && next[0]->is_affine;
    if (role.is_foldable)
      role.factors_left = next[0]->factors + next[0]->factors_left - role.factors;
    role.is_final = is_output[base] || std::ranges::any_of(next, starts_anew);
  }
}

/// An array's channels are last, unless `channel_axis` says otherwise.
TracedLayer array_layer(const std::string& name, const std::string& type, const Tensor& values,
                        int channel_axis, bool layout_known) {
  const LayerValues layer{.stored = values,
                          .order = identity_order(values.rank()),
                          .channel_axis = channel_axis < 0 ? values.rank() - 1 : channel_axis};
  static const Node input;
  return {{name, type, values.shape(), channel_axis}, {layer, layout_known}, {{&input, &input}}};
}

}  // namespace

bool Lineage::is_of_unmatched_convolution() const { return convolution_of(*origin) && steps > 0; }

Trace trace_model(const Graph& graph, const std::vector<LayerValues>& values,
                  const std::vector<ValueId>& convolutions, std::span<const Tensor> inputs) {
  std::vector<Lineage> lineages(graph.size());
  for (int i = 0; i < std::ssize(convolutions); ++i) lineages[convolutions[i]].stage = i;
  std::vector<bool> is_layer(graph.size());
  for (const Layer& layer : graph.layers) is_layer[layer.view.value] = true;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const std::optional<Lineage> rounded = lineage_through_rounding(graph, id, lineages, is_layer);
    lineages[id] = rounded ? *rounded : lineage_of(graph, id, lineages, lineages[id].stage);
  }
  std::set<std::string_view> outputs;
  for (const NamedView& output : graph.outputs) outputs.insert(output.name);

  Trace trace{&graph};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, view] = graph.inputs[i];
    append(trace, array_layer(name, "input", inputs[i], view.channel_axis, true));
    trace.layers.back().is_input = true;
  }
  const int first = trace.size();
  const std::vector<std::vector<int>> sources = layer_sources(graph);
  for (LayerValues layer : values) {
    const Lineage& own = lineages[graph.layers[layer.index].view.value];
    layer.stored = dequantized(layer.stored, own.codes);
    TracedLayer added{
        {layer.name, layer.type, layer.shape(), layer.channel_axis}, {layer, true}, {own}};
    const std::vector<int>& read = sources[layer.index];
    if (read.size() == 1 && read[0] >= 0) {
      added.role = role_after(lineages[graph.layers[read[0]].view.value], own);
    } else if (read.size() == 1 && is_input(*own.origin)) {
      added.role = role_after({own.origin, own.origin}, own);
    }
    for (const int earlier : read) {
      if (earlier >= 0) added.sources.push_back(first + earlier);
      for (int input = 0; earlier < 0 && input < first; ++input) added.sources.push_back(input);
    }
    added.is_output = outputs.contains(layer.name);
    added.values.has_one_order = added.is_output && added.info.shape.size() >= 4 &&
                                 added.info.shape[layer.channel_axis] == 1;
    append(trace, std::move(added));
  }
  look_ahead(trace);
  return trace;
}

Trace trace_recording(const std::vector<NamedArray>& arrays) {
  Trace trace;
  for (const auto& [name, values, problem] : arrays) {
    if (!problem.empty()) continue;
    TracedLayer layer = array_layer(name, "array", values, values.rank() - 1, false);
    if (trace.size() > 0) layer.sources = {trace.size() - 1};
    append(trace, std::move(layer));
  }
  return trace;
}

}  // namespace cnnscope::diffing
