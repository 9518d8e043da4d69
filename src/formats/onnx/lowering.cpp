#include "formats/onnx/lowering.h"

#include <algorithm>

#include "core/input_limits.h"
#include "formats/layer_list.h"
#include "formats/onnx/candidates.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/replacements.h"
#include "formats/onnx/scope.h"

namespace cnnscope::onnx {
namespace {

/// Makes a stored tensor a weight, unless it is an integer or a single number.
void count_as_weight(Value& value, std::string_view name) {
  value.stored_name = name;
  if (!value.expr.graph || value.is_integer() || value.expr.rank() == 0) return;
  value.weights = {
      {std::string(name), WeightRole::other, (*value.expr.graph)[value.expr.view.value].constant}};
}

bool is_channels_last(const InputSpec& input) { return input.channel_axis > 1; }

class Lowering {
 public:
  Lowering(const ModelProto& model, std::span<const InputSpec> inputs, const StandIns& stand_ins)
      : model_(model),
        inputs_(inputs),
        layers_(graph_, std::ranges::any_of(inputs, is_channels_last)),
        replacements_(stand_ins, graph_, layers_) {}

  Graph lower(std::span<const Shape> shapes) && {
    Scope scope{.opset = model_.opset};
    const std::vector<Expr> given = add_inputs(graph_, inputs_, shapes);
    for (size_t i = 0; i < given.size(); ++i) {
      const ValueInfo& declared = model_.graph.inputs[i];
      scope.define(declared.name, {Value(given[i], declared.type)});
    }
    run(model_.graph, scope);
    for (const std::string_view output : model_.graph.outputs) {
      const std::string name(output);
      const Slot& slot = scope[output];
      name_if_new(name, slot.value.is_data() ? "Identity" : "Constant", slot);
      layers_.mark_output(name);
    }
    replacements_.check_all_found();
    graph_.candidates = find_candidates(model_.graph, scope, graph_);
    return std::move(graph_);
  }

 private:
  void run(const GraphProto& body, Scope& scope) {
    if (scope.depth > limits::kModelNesting) {
      fail("functions are nested past the limit of {} levels", limits::kModelNesting);
    }
    scope.slots.reserve(body.initializers.size() + body.nodes.size());
    for (const StoredTensor& tensor : body.initializers) {
      Value value = stored_value(graph_, tensor);
      count_as_weight(value, tensor.name);
      scope.define(tensor.name, {std::move(value)});
    }
    for (const NodeProto& node : body.nodes) {
      if (++nodes_run_ > limits::kGraphNodes) {
        fail("with its functions inlined, the graph is past the limit of {} nodes",
             limits::kGraphNodes);
      }
      if (first_output(node).empty()) continue;
      scope.arguments ? run(scope.resolved(node), scope) : run(node, scope);
    }
  }

  void run(const NodeProto& node, Scope& scope) {
    std::vector<const Value*> inputs;
    std::string blocked_by;
    for (const std::string_view name : node.inputs) {
      const Slot* slot = name.empty() ? nullptr : &scope[name];
      if (slot && blocked_by.empty()) blocked_by = slot->blocked_by;
      inputs.push_back(slot && !slot->absent ? &slot->value : nullptr);
    }
    replacements_.run(node, inputs, !blocked_by.empty(), scope);
    if (replacements_.gave_all(node, scope)) return;

    const auto function = model_.functions.find({node.domain, node.type, node.overload});
    if (function != model_.functions.end()) return run_function(node, function->second, scope);
    std::string trouble;
    if (blocked_by.empty()) {
      try {
        if (node.type == "If" && node.domain.empty()) return run_branch(node, inputs, scope);
        return run_operator(node, inputs, scope);
      } catch (const Unsupported& unsupported) {
        trouble = unsupported.what();
      }
    }
    skip(node, inputs, trouble, blocked_by, scope);
  }

  static std::string place_of(const NodeProto& node, const Scope& scope) {
    return fmt::format("layer '{}' ({})", scope.layer_name(first_output(node)), node.type);
  }

  void run_operator(const NodeProto& node, std::span<const Value* const> inputs, Scope& scope) {
    const ValueId first_node = graph_.size();
    Call call(graph_, node, inputs, scope.opset);
    Results results;
    try {
      results = operator_for(node).lower(call);
    } catch (const Error& error) {
      throw Unsupported(building_problem(graph_, place_of(node, scope), error));
    }
    for (size_t i = results.size(); i < node.outputs.size(); ++i) {
      if (call.has_output(i)) fail<Unsupported>("has {} outputs, which is not supported", i + 1);
    }
    bool is_first = true;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!call.has_output(i) || replacements_.gave(node.outputs[i], scope)) continue;
      Value& value = results[i];
      call.settle_type(value);
      const bool is_data = value.is_data();
      value.weights = is_data ? std::vector<Weight>() : weights_of_constant(call.weights);
      // Paddle has no initializers: it writes its weights as Constant nodes.
      if (node.type == "Constant" && model_.graph.initializers.empty()) {
        count_as_weight(value, node.outputs[i]);
      }
      if (is_data) {
        layers_.add(scope.layer_name(node.outputs[i]), node.type, value.expr,
                    is_first ? first_node : graph_.size(),
                    is_first ? call.weights : std::vector<Weight>());
        graph_.layers.back().module = module_of(node);
        is_first = false;
      }
      scope.define(node.outputs[i], {std::move(value)});
    }
  }

  void run_branch(const NodeProto& node, std::span<const Value* const> inputs, Scope& scope) {
    const Call call(graph_, node, inputs, scope.opset);
    const GraphProto* branch = within(place_of(node, scope), [&] { return &call.branch(); });
    Scope inner{scope.opset, scope.depth + 1, &scope, scope.arguments, scope.prefix};
    run_inline(node, *branch, inner, scope);
  }

  void run_function(const NodeProto& node, const FunctionProto& function, Scope& scope) {
    Attributes arguments = node.attributes;
    arguments.insert(arguments.end(), function.defaults.begin(), function.defaults.end());
    Scope inner{function.opset > 0 ? function.opset : model_.opset, scope.depth + 1, nullptr,
                &arguments, scope.layer_name(first_output(node)) + "/"};
    for (size_t i = 0; i < function.body.inputs.size(); ++i) {
      const bool given = i < node.inputs.size() && !node.inputs[i].empty();
      inner.define(function.body.inputs[i].name,
                   given ? scope[node.inputs[i]] : Slot{.absent = true});
    }
    run_inline(node, function.body, inner, scope);
  }

  void run_inline(const NodeProto& node, const GraphProto& body, Scope& inner, Scope& scope) {
    if (node.outputs.size() > body.outputs.size()) {
      within(place_of(node, scope),
             [&] { check_length("its body's output", body.outputs.size(), node.outputs.size()); });
    }
    std::vector<size_t> wanted;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty() || replacements_.gave(node.outputs[i], scope)) continue;
      wanted.push_back(i);
      inner.output_names.emplace(body.outputs[i], scope.layer_name(node.outputs[i]));
    }
    run(body, inner);
    for (const size_t i : wanted) {
      const Slot& slot = inner[body.outputs[i]];
      if (!slot.blocked_by.empty() || slot.value.is_data()) {
        name_if_new(scope.layer_name(node.outputs[i]), node.type, slot);
      }
      scope.define(node.outputs[i], slot);
    }
  }

  /// Makes a layer of a value that no node has listed under this name.
  void name_if_new(const std::string& name, std::string_view type, const Slot& slot) {
    if (layers_.contains(name)) return;
    if (slot.value.expr.graph) return layers_.add(name, type, slot.value.expr, graph_.size());
    const std::string cause = fmt::format("layer '{}' is not an array of numbers.", name);
    layers_.skip({name, std::string(type), slot.blocked_by.empty() ? cause : "", slot.blocked_by});
  }

  void skip(const NodeProto& node, std::span<const Value* const> inputs, const std::string& trouble,
            const std::string& blocked_by, Scope& scope) {
    SkippedNode skipped{std::string(node.type), trouble, blocked_by};
    for (const Value* input : inputs) {
      if (input) std::ranges::copy(input->weights, std::back_inserter(skipped.weights));
    }
    // No Keras layer does the work of one of ONNX's own operators that is missing here.
    skipped.replaceable = !node.domain.empty() && skipped.weights.empty();
    for (const std::string_view output : node.outputs) {
      if (output.empty() || replacements_.gave(output, scope)) continue;
      layers_.skip(scope.layer_name(output), skipped);
      scope.define(output, {.blocked_by = skipped.blocked_by});
    }
  }

  const ModelProto& model_;
  std::span<const InputSpec> inputs_;
  Graph graph_;
  LayerList layers_;
  Replacements replacements_;
  int nodes_run_ = 0;
};

}  // namespace

Graph lower_model(const ModelProto& model, std::span<const InputSpec> inputs,
                  std::span<const Shape> shapes, const StandIns& stand_ins) {
  return Lowering(model, inputs, stand_ins).lower(shapes);
}

}  // namespace cnnscope::onnx
