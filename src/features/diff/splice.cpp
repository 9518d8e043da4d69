#include "features/diff/splice.h"

#include <algorithm>
#include <set>

#include "core/shape.h"
#include "graph/kinds.h"
#include "graph/pointwise.h"
#include "model/job.h"

namespace cnnscope::diffing {
namespace {

/// The quantiser's node whose integers `id` holds, as they are or scaled back. Otherwise `id`.
ValueId integers_behind(const Graph& graph, ValueId id) {
  ValueId inner = id;
  for (const BinaryOp op : {BinaryOp::multiply, BinaryOp::add}) {
    const Node& node = graph[inner];
    if (binary_op(node) == op && graph[node.inputs[1]].constant) inner = node.inputs[0];
  }
  return quantizer_at(graph, inner) ? inner : id;
}

/// Whether its values were only moved since they were rounded to the same steps.
bool rounds_again(const Graph& graph, const Quantizer& quantizer) {
  ValueId id = quantizer.source;
  while (moves_values(graph[id]) || is_max_pool(graph[id])) {
    const Node& node = graph[id];
    id = node.inputs[0];
    // Means fall between the steps.
    if (is_resampling(node) && element_count(node.shape) < element_count(graph[id].shape))
      return false;
  }
  const std::optional<Quantizer> earlier = quantizer_at(graph, integers_behind(graph, id));
  return earlier && earlier->codes && earlier->codes == quantizer.codes;
}

/// By node that is not yet rounded, the quantiser that alone reads it.
std::map<ValueId, ValueId> following_quantizers(const Graph& graph) {
  std::vector<int> reads(graph.size());
  for (const NamedView& output : graph.outputs) ++reads[output.view.value];
  for (ValueId id = 0; id < graph.size(); ++id) {
    for (const ValueId input : graph[id].inputs) ++reads[input];
  }
  std::map<ValueId, ValueId> found;
  for (ValueId id = 0; id < graph.size(); ++id) {
    const std::optional<Quantizer> quantizer = quantizer_at(graph, id);
    if (!quantizer || !quantizer->codes) continue;
    const ValueId source = quantizer->source;
    if (reads[source] == 1 && graph[source].shape == graph[id].shape &&
        !quantizer_at(graph, integers_behind(graph, source))) {
      found[source] = id;
    }
  }
  return found;
}

/// The node of the ReLU that alone reads this layer, or else the layer's own.
ValueId rectified(const Trace& trace, int layer) {
  const Graph& graph = *trace.graph;
  const ValueId own = graph.layers[layer].view.value;
  if (trace[layer].readers.size() != 1) return own;
  const ValueId next = graph.layers[trace[layer].readers[0]].view.value;
  return rectifier_input(graph, next) == own ? next : own;
}

/// Of the pairs that end in one quantiser, such as a convolution's and its ReLU's, the last.
std::vector<Joint> possible_joints(const Pairing& pairing) {
  const Graph& a = *pairing.a.graph;
  const Graph& b = *pairing.b.graph;
  const std::map<ValueId, ValueId> next_in_a = following_quantizers(a);
  const std::map<ValueId, ValueId> next_in_b = following_quantizers(b);
  const auto cut_at = [](const Trace& trace, int layer, int order, const auto& quantizers) {
    CutPoint found{trace.graph->layers[layer].view.value, trace[layer].role.codes,
                   trace[layer].values.orders[order].axes};
    if (const auto next = quantizers.find(found.node); next != quantizers.end() && !found.codes)
      found = {next->second, quantizer_at(*trace.graph, next->second)->codes, found.order};
    return found;
  };
  const auto is_computed = [](const Node& node) {
    return node.primitive && node.type == DType::float32 && element_count(node.shape) > 0;
  };
  std::vector<Joint> joints;
  std::set<ValueId> taken_in_a;
  std::set<ValueId> taken_in_b;
  for (int i = pairing.a.size() - 1; i >= 0; --i) {
    const TracedLayer& layer = pairing.a[i];
    if (!layer.is_paired() || !layer.discrepancy.comparable) continue;
    const Alignment alignment = align(layer.values, pairing.b[layer.twin].values);
    Joint joint{i, cut_at(pairing.a, i, alignment.order_a, next_in_a),
                cut_at(pairing.b, layer.twin, alignment.order_b, next_in_b)};
    const std::optional<Quantizer> rounding = quantizer_at(b, integers_behind(b, joint.b.node));
    if (rounding && rounding->rectifies && !joint.a.codes) joint.a.node = rectified(pairing.a, i);
    if (is_computed(a[joint.a.node]) && is_computed(b[joint.b.node]) &&
        taken_in_a.insert(integers_behind(a, joint.a.node)).second &&
        taken_in_b.insert(integers_behind(b, joint.b.node)).second) {
      joints.push_back(joint);
    }
  }
  std::ranges::reverse(joints);
  return joints;
}

}  // namespace

Tensor CutPoint::encoded(const Tensor& real) const {
  if (!codes) return real;
  return elementwise(BinaryOp::add, elementwise(BinaryOp::divide, real, codes->scale), codes->zero);
}

Piece::Piece(const Graph& a, const Graph& b, const Joint& end,
             const std::map<ValueId, const Joint*>& joints_in_b)
    : joint(end), a_(&a), b_(&b), result_(end.b) {
  const auto last = [&] { return quantizer_at(b, integers_behind(b, result_.node)); };
  if (const auto again = last(); again && rounds_again(b, *again))
    result_ = {again->source, {}, end.b.order};
  const auto is_source = [&](ValueId id) { return id != end.b.node && joints_in_b.contains(id); };
  std::set<ValueId> reached;
  for (std::vector<ValueId> open = {result_.node}; !open.empty();) {
    const ValueId id = open.back();
    open.pop_back();
    if (reached.insert(id).second && !is_source(id))
      open.insert(open.end(), b[id].inputs.begin(), b[id].inputs.end());
  }

  // A graph of its own, so that planning it does not take longer in a larger model.
  const auto copy = std::make_shared<Graph>();
  std::map<ValueId, ValueId> copied;
  std::vector<ValueId> given;
  for (size_t i = 0; i < b.inputs.size(); ++i) {
    const ValueId id = b.inputs[i].view.value;
    if (reached.erase(id) == 0) continue;
    inputs_.push_back(i);
    given.push_back(copied[id] = copy->add_input(b[id].shape, b[id].type));
  }
  std::vector<ValueId> wanted;
  for (const ValueId id : reached) {
    const Node& node = b[id];
    if (is_source(id)) {
      sources.push_back(*joints_in_b.at(id));
      given.push_back(copied[id] = copy->add_input(node.shape));
    } else if (node.constant) {
      copied[id] = copy->add_constant(node.constant, node.type);
    } else {
      std::vector<ValueId> operands = node.inputs;
      for (ValueId& operand : operands) operand = copied.at(operand);
      copied[id] = copy->add(node.primitive, operands);
      nodes.push_back(id);
      const std::optional<Quantizer> quantizer = quantizer_at(b, id);
      if (!quantizer || !quantizer->codes || !copied.contains(quantizer->source)) continue;
      quantizers.push_back(*quantizer);
      wanted.push_back(copied[quantizer->source]);
    }
  }
  const std::optional<Quantizer> own = last();
  ends_quantized = own && !quantizers.empty() && own->source == quantizers.back().source &&
                   (!result_.codes || result_.codes == own->codes);
  if (ends_quantized) wanted.pop_back();
  wanted.push_back(copied.at(result_.node));
  plan_ = std::make_shared<Plan>(copy, given, wanted);
}

Piece::Result Piece::run(const NodeValues& of_a, std::span<const Tensor> inputs_of_b) const {
  std::vector<Tensor> given;
  given.reserve(inputs_.size() + sources.size());
  for (const size_t input : inputs_) given.push_back(inputs_of_b[input]);
  for (const Joint& source : sources) {
    const Tensor real = source.a.decoded(of_a.at(source.a.node));
    given.push_back(source.b.encoded(
        carried(real, source.a.order, source.b.order, (*b_)[source.b.node].shape)));
  }
  std::vector<Tensor> values = plan_->run(given);
  const Tensor ours = joint.a.decoded(of_a.at(joint.a.node));
  const Tensor theirs = carried(result_.decoded(values.back()), result_.order, joint.a.order,
                                (*a_)[joint.a.node].shape);
  values.pop_back();
  // A's values have been through any activation whose work the quantiser's range does.
  if (ends_quantized) values.push_back(ours);
  return {ours, theirs, measure(ours, theirs).error, values};
}

std::vector<Piece> cut_into_pieces(const Pairing& pairing, bool is_equalised, const Job& a,
                                   const Job& b) {
  // A false joint gives a large error to the pieces on both sides of it, and none to the two as
  // one.
  constexpr double kSuspectError = 0.05;
  // Equalising rescales every layer up to the next sum, which may be most of a model.
  const int most_joined = is_equalised ? 64 : 8;
  const std::vector<Joint> joints = possible_joints(pairing);
  std::map<ValueId, const Joint*> in_b;
  std::vector<ValueId> nodes;
  for (const Joint& joint : joints) {
    in_b[joint.b.node] = &joint;
    nodes.push_back(joint.a.node);
  }
  const NodeValues of_a = by_node(nodes, JobState::of(a).compute(nodes));
  const auto piece_to = [&](const Joint& joint) {
    return Piece(*pairing.a.graph, *pairing.b.graph, joint, in_b);
  };
  std::map<int, double> errors;
  for (const Joint& joint : joints) {
    if (!in_b.contains(joint.b.node)) continue;
    Piece piece = piece_to(joint);
    double& error = errors[joint.layer] = piece.run(of_a, b.inputs()).error;
    std::map<ValueId, const Joint*> lifted;
    for (int tried = 0; tried < most_joined && error > kSuspectError; ++tried) {
      const auto doubt = [&](const Joint& source) {
        const TracedLayer& layer = pairing.a[source.layer];
        return layer.is_pinned ? 0 : std::max(errors[source.layer], layer.error());
      };
      const auto worst = std::ranges::max_element(piece.sources, {}, doubt);
      if (worst == piece.sources.end() || doubt(*worst) <= kSuspectError) break;
      lifted.insert(in_b.extract(worst->b.node));
      piece = piece_to(joint);
      if (const double joined = piece.run(of_a, b.inputs()).error; joined < error / 2) {
        error = joined;
        lifted.clear();
      }
    }
    in_b.merge(lifted);
  }
  std::vector<Piece> pieces;
  for (const Joint& joint : joints) {
    if (in_b.contains(joint.b.node)) pieces.push_back(piece_to(joint));
  }
  return pieces;
}

NodeValues by_node(std::span<const ValueId> nodes, std::span<const Tensor> values) {
  NodeValues known;
  for (size_t i = 0; i < nodes.size(); ++i) known[nodes[i]] = values[i];
  return known;
}

}  // namespace cnnscope::diffing
