// Detectors filter their boxes before suppression, which gives shapes that depend on the picture,
// so those nodes are skipped. Here they are lowered as if every filter kept everything.
//
// Most exporters suppress all classes at once, by moving each class's boxes away from the others'.
// The true boxes and the classes are then what the model gathers at the indices that survive.
#include "formats/onnx/candidates.h"

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "core/shape.h"
#include "core/text.h"
#include "formats/onnx/operators.h"
#include "graph/gradient.h"
#include "graph/kinds.h"

namespace cnnscope::onnx {
namespace {

constexpr std::string_view kGathers = "Gather GatherElements GatherND";

/// The model's layers stand without its candidates, so no fault in finding them is the model's.
void unless_refused(const std::function<void()>& work) {
  try {
    work();
  } catch (const Unsupported&) {
    return;
  } catch (const Error&) {
    return;
  }
}

int count_suppressions(const GraphProto& body) {
  int count = 0;
  for (const NodeProto& node : body.nodes) {
    count += node.type == "NonMaxSuppression" ? 1 : 0;
    for (const Attribute& attribute : node.attributes) {
      if (const auto* inner = std::get_if<Subgraph>(&attribute.value)) {
        count += count_suppressions(**inner);
      }
    }
  }
  return count;
}

Results every_position(Call& call) {
  const Shape shape = call.setting(0).expr.shape();
  const int64_t count = element_count(shape);
  const auto coordinate = [=, strides = strides_of(shape)](int64_t i) {
    return static_cast<float>(i % count / strides[i / count] % shape[i / count]);
  };
  return Value(tabulated(call.graph, {rank_of(shape), count}, coordinate), ElementType::int64);
}

class CandidateFinder {
 public:
  CandidateFinder(const Scope& scope, Graph& graph) : scope_(scope), graph_(graph) {}

  std::optional<Candidates> find(const GraphProto& body) {
    run(body);
    if (!suppression_) return {};
    const std::vector<const Value*> inputs = inputs_of(*suppression_);
    Call call(graph_, *suppression_, inputs, scope_.opset);
    Expr boxes = call.input(0);
    Expr scores = build::move_axis(call.input(1), 1, -1);
    const Shape shape = boxes.shape();
    if (scores.rank() != 3 || shape != Shape{scores.extent(0), scores.extent(1), 4}) return {};
    const bool centred = call.flag("center_point_box");
    if (scores.extent(2) == 1) {
      const Expr suppressed = boxes;
      boxes = true_boxes(boxes);
      scores = by_class(scores, origin(boxes) != origin(suppressed));
      if (!centred) boxes = as_returned(boxes, body);
    }
    if (centred) {
      const Expr centre = build::slice(boxes, 2, 0, 2);
      const Expr half = build::slice(boxes, 2, 2, 2) / 2;
      boxes = build::concatenate(std::vector{centre - half, centre + half}, 2);
    }
    boxes.view.channel_axis = scores.view.channel_axis = 2;
    Candidates candidates{boxes.view, scores.view};
    if (call.has_input(3) && call.setting(3).expr.is_constant()) {
      candidates.overlap = call.scalar_input(3);
    }
    return candidates;
  }

 private:
  /// Null where it cannot be computed.
  const Value* value(std::string_view name) const {
    if (const auto own = values_.find(name); own != values_.end()) return &own->second;
    const auto slot = scope_.slots.find(name);
    return slot != scope_.slots.end() && slot->second.value.expr.graph ? &slot->second.value
                                                                       : nullptr;
  }

  std::vector<const Value*> inputs_of(const NodeProto& node) const {
    std::vector<const Value*> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string_view name : node.inputs) inputs.push_back(value(name));
    return inputs;
  }

  void run(const GraphProto& body) {
    for (const NodeProto& node : body.nodes) {
      for (const std::string_view output : node.outputs) producers_.emplace(output, &node);
      const auto survives = [&](std::string_view name) { return survivors_.contains(name); };
      const bool reads_survivors = std::ranges::any_of(node.inputs, survives);
      if (first_output(node).empty() || value(first_output(node))) continue;
      if (reads_survivors && is_one_of(node.type, kGathers) && value(node.inputs[0])) {
        gathered_.push_back(node.inputs[0]);
        values_.emplace(first_output(node), *value(node.inputs[0]));
      } else if (reads_survivors || node.type == "NonMaxSuppression") {
        if (!reads_survivors) suppression_ = &node;
        survivors_.insert(node.outputs.begin(), node.outputs.end());
        survivors_.erase("");
      } else if (std::ranges::all_of(node.inputs,
                                     [&](auto name) { return name.empty() || value(name); })) {
        // What cannot be lowered has no value, and nor has anything that needs it.
        unless_refused([&] { lower(node); });
      }
    }
  }

  void lower(const NodeProto& node) {
    const std::vector<const Value*> inputs = inputs_of(node);
    Call call(graph_, node, inputs, scope_.opset);
    if (node.type == "If") {
      const GraphProto& branch = call.branch();
      for (const StoredTensor& tensor : branch.initializers) {
        values_.emplace(tensor.name, stored_value(graph_, tensor));
      }
      run(branch);
      for (size_t i = 0; i < std::min(node.outputs.size(), branch.outputs.size()); ++i) {
        if (survivors_.contains(branch.outputs[i])) survivors_.insert(node.outputs[i]);
        if (const Value* result = value(branch.outputs[i]))
          values_.emplace(node.outputs[i], *result);
      }
      return;
    }
    Results results = node.type == "NonZero"    ? every_position(call)
                      : node.type != "Compress" ? operator_for(node).lower(call)
                      : call.has("axis")        ? Results(call.value(0))
                                                : Results(reshaped(call.value(0), {-1}));
    for (size_t i = 0; i < std::min(results.size(), node.outputs.size()); ++i) {
      call.settle_type(results[i]);
      if (call.has_output(i) && results[i].expr.graph) values_.emplace(node.outputs[i], results[i]);
    }
  }

  /// The node that holds x's values before they were last rearranged.
  ValueId origin(const Expr& x) const {
    ValueId id = x.view.value;
    while (only_rearranges(graph_[id])) id = graph_[id].inputs[0];
    return id;
  }

  /// Whether `x` is one of the candidates' own arrays, with the same numbers for each as `like`.
  static bool is_like(const Expr& x, const Expr& like) {
    return element_count(x.shape()) == element_count(like.shape()) &&
           (like.extent(-1) == 1 || (x.rank() > 0 && x.extent(-1) == like.extent(-1)));
  }

  Expr true_boxes(const Expr& suppressed) const {
    const std::vector<bool> sources = ancestors_of(graph_, suppressed.view.value);
    for (const std::string_view name : gathered_) {
      const Expr x = value(name)->expr;
      if (is_like(x, suppressed) && sources[origin(x)])
        return build::reshape(x, suppressed.shape());
    }
    const Node& last = graph_[origin(suppressed)];
    const auto is_one_for_each_box = [&](ValueId id) {
      return element_count(graph_[id].shape) * 4 == element_count(last.shape);
    };
    if (binary_op(last) == BinaryOp::add && std::ranges::any_of(last.inputs, is_one_for_each_box)) {
      fail("the candidates' own places are not known");
    }
    return suppressed;
  }

  /// torchvision scales the surviving boxes back to its input's size.
  Expr as_returned(const Expr& boxes, const GraphProto& body) const {
    const std::vector<bool> results = dependents_of(graph_, origin(boxes));
    for (const std::string_view name : body.outputs) {
      const auto own = values_.find(name);
      if (own == values_.end() || !is_like(own->second.expr, boxes)) continue;
      const Expr& x = own->second.expr;
      if (results[x.view.value]) return build::reshape(x, boxes.shape());
    }
    return boxes;
  }

  /// Gives each candidate's score its class's column. `moved` says that the boxes went to the
  /// suppression in other places than their own.
  Expr by_class(const Expr& scores, bool moved) const {
    for (const std::string_view name : gathered_) {
      const Expr labels = value(name)->expr;
      if (!is_like(labels, scores) || (labels.is_constant() && !moved)) continue;
      Expr all;
      const int64_t classes = class_count(name, all);
      if (classes == 0) continue;
      // Where the score is just the best class's, those of the other classes are known too.
      const Node& label = graph_[origin(labels)];
      const Node& best = graph_[origin(scores)];
      if (is_argmax(label) && same_kind(label, best) && label.inputs == best.inputs) {
        return build::reshape(all, {scores.extent(0), scores.extent(1), classes});
      }
      return build::zero_unless(
          scores, build::binary(BinaryOp::equal, build::reshape(labels, scores.shape()),
                                counting(graph_, classes)));
    }
    if (moved) fail("the candidates' classes are not known");
    return scores;
  }

  /// How many classes an array of labels is drawn from, or 0 if it is no such array. Where they are
  /// the best of some scores, those go in `all`, with the classes last.
  int64_t class_count(std::string_view labels, Expr& all) const {
    int64_t count = 0;
    std::unordered_set<std::string_view> seen;
    for (Names pending{labels}; !pending.empty();) {
      const std::string_view name = pending.back();
      pending.pop_back();
      if (!seen.insert(name).second) continue;
      const Value* x = value(name);
      if (x && x->expr.is_constant()) {
        for (const int64_t label : x->integers()) count = std::max(count, label + 1);
        continue;
      }
      if (!producers_.contains(name)) return 0;
      const NodeProto& node = *producers_.at(name);
      const std::vector<const Value*> inputs = inputs_of(node);
      Call call(graph_, node, inputs, scope_.opset);
      if (node.type == "ArgMax") {
        all = build::move_axis(call.input(0), call.integer("axis", 0), -1);
        count = std::max(count, all.extent(-1));
      } else if (node.type == "Mod") {
        count = std::max(count, call.integer_input(1));
      } else if (node.type == "Concat") {
        pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
      } else if (is_one_of(node.type, kGathers) ||
                 is_one_of(node.type,
                           "Cast Compress Flatten Identity Reshape Slice Squeeze "
                           "Transpose Unsqueeze")) {
        pending.push_back(node.inputs.at(0));
      } else {
        return 0;
      }
    }
    return count;
  }

  const Scope& scope_;
  Graph& graph_;
  /// Of the nodes that were skipped.
  std::unordered_map<std::string_view, Value> values_;
  std::unordered_map<std::string_view, const NodeProto*> producers_;
  const NodeProto* suppression_ = nullptr;
  /// The indices that it gives, and what is made of them.
  std::unordered_set<std::string_view> survivors_;
  /// What is gathered at those.
  Names gathered_;
};

}  // namespace

std::optional<Candidates> find_candidates(const GraphProto& body, const Scope& scope,
                                          Graph& graph) {
  std::optional<Candidates> found;
  if (count_suppressions(body) == 1) {
    unless_refused([&] { found = CandidateFinder(scope, graph).find(body); });
  }
  return found;
}

}  // namespace cnnscope::onnx
