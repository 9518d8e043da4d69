#include "formats/tflite/lowering.h"

#include <algorithm>
#include <unordered_map>

#include "core/input_limits.h"

namespace cnnscope::tflite {
namespace {

/// "model/block/conv/Relu;model/block/conv/BiasAdd" belongs to "block/conv". The parts of a name
/// from PyTorch are classes, which have dots, and show no module.
std::string module_of(std::string_view name) {
  name = name.substr(0, name.find(';'));
  const size_t first = name.find('/');
  const size_t last = name.rfind('/');
  if (last == name.npos || name.find('.', last) != name.npos) return "";
  return std::string(first == last ? name.substr(0, last)
                                   : name.substr(first + 1, last - first - 1));
}

/// An operator that only moves codes pays no heed to what they stood for. A concatenation does.
void put_on_output_steps(Call& call) {
  const TensorInfo& output = call.output_info();
  for (size_t i = 0; i < call.inputs.size() && output.codes; ++i) {
    Expr& x = call.inputs[i].expr;
    if (!x.graph || !call.input_info(i).codes || call.input_info(i).codes == output.codes) continue;
    x = call.operation.type == "CONCATENATION"
            ? as_held_by(output, x)
            : real_values_of(output, codes_of(call.input_info(i), x));
  }
}

/// The values of a subgraph's tensors in one run of it.
struct Frame {
  const Subgraph& subgraph;
  int depth = 0;
  std::unordered_map<int64_t, Value> values = {};
};

class Lowering {
 public:
  Lowering(const ModelFile& model, bool channels_last, const StandIns& stand_ins)
      : model_(model), layers_(graph_, channels_last), stand_ins_(stand_ins) {}

  Graph lower(std::span<const InputSpec> inputs, std::span<const Shape> shapes) && {
    Frame frame{model_.subgraphs[0]};
    const Subgraph& main = frame.subgraph;
    const std::vector<Expr> given = add_inputs(graph_, inputs, shapes);
    for (size_t i = 0; i < given.size(); ++i) {
      TensorInfo tensor = main.tensors[main.inputs[i]];
      // A resized picture has fractions, which bytes cannot hold.
      if (tensor.type == ElementType::uint8 && !tensor.codes) tensor.codes.emplace();
      frame.values[main.inputs[i]] = {as_held_by(tensor, given[i])};
    }
    for (const Operation& op : main.operations) add_layers(op, frame);
    for (const int64_t output : main.outputs) {
      const Value& value = value_of(output, frame);
      if (!names_.contains(output) && value.expr.graph) {
        add_layer(output, value.expr.is_constant() ? "Constant" : "Identity", value.expr,
                  graph_.size(), {});
      }
      if (names_.contains(output)) layers_.mark_output(names_[output]);
    }
    check_stand_ins_used(stand_ins_, replaced_, graph_, "layer");
    return std::move(graph_);
  }

 private:
  const Value& value_of(int64_t number, Frame& frame) {
    const auto [found, is_new] = frame.values.try_emplace(number);
    const TensorInfo* tensor = is_new && number >= 0 ? &frame.subgraph.tensors[number] : nullptr;
    if (!tensor || !tensor->problem.empty()) return found->second;
    if (!tensor->values) {
      fail<ModelError>("tensor '{}' is read before it has values. Convert the model again",
                       tensor->name);
    }
    found->second.expr = build::constant(graph_, tensor->values);
    if (!tensor->shape.empty() && (tensor->codes || !tensor->is_integer())) {
      found->second.weights = {{tensor->name, WeightRole::other, tensor->values}};
    }
    return found->second;
  }

  Call call_of(const Operation& op, Frame& frame) {
    if ((work_ += 1 + std::ssize(op.inputs) + std::ssize(op.outputs)) > limits::kConfigValues) {
      fail<ModelError>("with its loops unrolled, the model is past the limit of {} operands",
                       limits::kConfigValues);
    }
    Call call{graph_, frame.subgraph, op};
    for (const int64_t input : op.inputs) call.inputs.push_back(value_of(input, frame));
    call.inline_subgraph = [this, depth = frame.depth + 1](int64_t number, const Results& arguments,
                                                           auto& weights) {
      return inlined(number, arguments, weights, depth);
    };
    return call;
  }

  /// Defines the operator's outputs.
  static void run(Call& call, Frame& frame) {
    const Operator& row = operator_for(call.operation.type);
    const Shape& outputs = call.operation.outputs;
    for (const int64_t output : outputs) {
      const std::string_view problem = frame.subgraph.tensors[output].problem;
      if (!problem.empty()) fail<Unsupported>("gives a tensor {}, which is not supported", problem);
    }
    if (row.only_moves) put_on_output_steps(call);
    const Results results = row.lower(call);
    check_length("its list of outputs", outputs.size(), results.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const TensorInfo& tensor = frame.subgraph.tensors[outputs[i]];
      const bool is_exact = row.only_moves && !call.bounds;
      Value value{is_exact ? results[i] : as_held_by(tensor, results[i], call.bounds)};
      if (value.expr.is_constant()) value.weights = weights_of_constant(call.weights);
      frame.values[outputs[i]] = std::move(value);
    }
  }

  Results inlined(int64_t number, const Results& arguments, std::vector<Weight>& weights,
                  int depth) {
    if (number < 1 || number >= std::ssize(model_.subgraphs) || depth > limits::kModelNesting) {
      fail<ModelError>("subgraph {} is missing, or nested past the limit", number);
    }
    Frame frame{model_.subgraphs[number], depth};
    check_length("a subgraph's list of inputs", arguments.size(), frame.subgraph.inputs.size());
    for (size_t i = 0; i < arguments.size(); ++i)
      frame.values[frame.subgraph.inputs[i]] = {arguments[i]};
    for (const Operation& op : frame.subgraph.operations) {
      if (op.outputs.empty()) fail<Unsupported>("holds {}, which is not supported", op.type);
      Call call = call_of(op, frame);
      call.weights = std::move(weights);
      try {
        run(call, frame);
      } catch (const Unsupported& trouble) {
        fail<Unsupported>("holds a {} that {}", op.type, trouble.what());
      }
      weights = std::move(call.weights);
    }
    Results results;
    for (const int64_t output : frame.subgraph.outputs) {
      results.push_back(value_of(output, frame).expr);
      if (!results.back().graph) fail<Unsupported>("gives a tensor that is not supported");
    }
    return results;
  }

  /// Defines the output from a stand-in, if the user has named one for it.
  bool stand_in_for(const Call& call, Frame& frame) {
    const auto found = stand_ins_.find(call.output_info().name);
    if (found == stand_ins_.end() || call.operation.outputs.size() > 1) return false;
    std::vector<Expr> data;
    for (const Value& input : call.inputs) {
      if (input.expr.graph && !input.expr.is_constant()) data.push_back(input.expr);
    }
    frame.values[call.operation.outputs[0]] = {layers_.stood_in(found->first, found->second, data)};
    return true;
  }

  void add_layers(const Operation& op, Frame& frame) {
    // One with no outputs only sets a variable, and whatever reads that is skipped.
    if (op.outputs.empty()) return;
    const ValueId first_node = graph_.size();
    Call call = call_of(op, frame);
    if (op.outputs.size() == 1) replaced_.insert(call.output_info().name);
    for (const Value& input : call.inputs) {
      if (!input.blocked_by.empty()) return skip(call, "", input.blocked_by, frame);
    }
    if (!stand_in_for(call, frame)) {
      try {
        run(call, frame);
      } catch (const Unsupported& trouble) {
        return skip(call, trouble.what(), "", frame);
      } catch (const Error& error) {
        const std::string place = fmt::format("layer '{}' ({})", call.output_info().name, op.type);
        return skip(call, building_problem(graph_, place, error), "", frame);
      }
    }
    for (const int64_t output : op.outputs) {
      const Expr& value = frame.values[output].expr;
      if (value.is_constant()) continue;
      add_layer(output, op.type, value, output == op.outputs[0] ? first_node : graph_.size(),
                std::exchange(call.weights, {}));
    }
  }

  void add_layer(int64_t tensor, std::string_view type, const Expr& value, ValueId first_node,
                 std::vector<Weight> weights) {
    layers_.add(model_.subgraphs[0].tensors[tensor].name, type, value, first_node,
                std::move(weights));
    names_[tensor] = graph_.layers.back().name;
    graph_.layers.back().module = module_of(names_[tensor]);
  }

  void skip(const Call& call, const std::string& trouble, const std::string& blocked_by,
            Frame& frame) {
    const Operation& op = call.operation;
    SkippedNode skipped{op.type, trouble, blocked_by};
    for (const Value& input : call.inputs)
      std::ranges::copy(input.weights, std::back_inserter(skipped.weights));
    skipped.replaceable =
        skipped.weights.empty() && op.outputs.size() == 1 && op.stored->custom_options();
    for (const int64_t output : op.outputs) {
      names_[output] = layers_.skip(frame.subgraph.tensors[output].name, skipped);
      frame.values[output] = {.blocked_by = skipped.blocked_by};
    }
  }

  const ModelFile& model_;
  Graph graph_;
  LayerList layers_;
  const StandIns& stand_ins_;
  std::set<std::string> replaced_;
  /// By tensor, the name that its layer went under.
  std::unordered_map<int64_t, std::string> names_;
  int64_t work_ = 0;
};

}  // namespace

Graph lower_model(const ModelFile& model, std::span<const InputSpec> inputs,
                  std::span<const Shape> shapes, const StandIns& stand_ins) {
  const auto has_channels_first = [](const InputSpec& input) {
    return input.channel_axis == 1 && input.shape.size() > 3;
  };
  return Lowering(model, std::ranges::none_of(inputs, has_channels_first), stand_ins)
      .lower(inputs, shapes);
}

}  // namespace cnnscope::tflite
