#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/input_limits.h"
#include "formats/keras/network.h"

namespace cnnscope::keras {
namespace {

/// A tensor under the name of the layer that made it, or the name of what keeps it from being made.
struct Value {
  Expr expr;
  std::string name;
  std::string blocked_by;
  IntegerType type = {};
};
using Values = std::vector<Value>;

/// Where in the nesting a model is being called.
struct Scope {
  /// Such as "outer@2/inner/", and the same without the numbers of the calls.
  std::string prefix;
  std::string plain_prefix;
  bool training = false;
  /// The batch and time extents that each enclosing TimeDistributed has joined.
  std::vector<std::pair<int64_t, int64_t>> folded;
};

/// One step in one scope.
struct Visit {
  const Step& step;
  const LayerEntry& entry;
  const Scope& scope;
  std::string name;
  std::string plain_name;
  bool training;
};

/// Only code of the user's own may be a known layer in disguise.
bool is_replaceable(const LayerEntry& entry) { return entry.is_custom && entry.weights.empty(); }

class Lowering {
 public:
  Lowering(const Dialect& dialect, const StandIns& stand_ins)
      : dialect_(dialect), stand_ins_(stand_ins) {}

  Graph lower(const Network& network, std::span<const InputSpec> specs,
              std::span<const Shape> shapes) && {
    if (shapes.size() != specs.size()) fail("takes {} inputs, not {}", specs.size(), shapes.size());
    Values inputs;
    for (size_t i = 0; i < specs.size(); ++i) {
      const InputSpec& spec = specs[i];
      inputs.push_back({build::input(graph_, spec.name, shapes[i], spec.channel_axis), spec.name,
                        "", network.inputs[i].type});
      size_is_open_ |= std::count(spec.shape.begin() + 1, spec.shape.end(), -1) > 0;
      channels_first_ |= spec.channel_axis == 1 && spec.shape.size() > 2;
    }
    for (const Value& output : run(network, inputs, {})) {
      if (output.blocked_by.empty()) graph_.outputs.push_back({output.name, output.expr.view});
    }
    check_stand_ins_used(stand_ins_, replaced_, graph_, "layer");
    return std::move(graph_);
  }

 private:
  Values run(const Network& network, const Values& inputs, const Scope& scope) {
    std::vector<Values> results(network.steps.size());
    for (size_t i = 0; i < inputs.size(); ++i) results[network.inputs[i].step] = {inputs[i]};
    const auto gather = [&](const std::vector<Source>& sources) {
      Values values;
      for (const Source& source : sources) {
        const Values& made = results[source.step];
        // Nothing says how many results a layer that did not run would have had.
        const bool blocked = made.size() == 1 && !made[0].blocked_by.empty();
        if (!blocked && source.output >= std::ssize(made)) {
          fail("layer '{}{}' has no output {}", scope.prefix,
               network.layers[network.steps[source.step].layer].name, source.output);
        }
        values.push_back(made[blocked ? 0 : source.output]);
      }
      return values;
    };
    for (const int index : network.order) {
      if (++visits_ > limits::kLayers) {
        fail("the model is past the limit of {} layers", limits::kLayers);
      }
      const Step& step = network.steps[index];
      const LayerEntry& entry = network.layers[step.layer];
      if (entry.is_input) continue;
      const Json& asked = step.arguments["training"];
      const bool training = asked.is_null() ? scope.training : asked.is_true();
      const Visit visit{step,
                        entry,
                        scope,
                        distinct(scope.prefix + entry.name),
                        scope.plain_prefix + entry.name,
                        training};
      const Values operands = gather(step.sources);
      const StandIn* stand_in = stand_in_for(visit);
      results[index] = entry.network && !stand_in ? call_model(visit, operands)
                                                  : call_layer(visit, operands, stand_in);
    }
    return gather(network.outputs);
  }

  Values call_model(const Visit& visit, Values operands) {
    const Network& network = *visit.entry.network;
    if (operands.size() != network.inputs.size()) {
      fail("the nested model '{}' takes {} inputs, not {}", visit.name, network.inputs.size(),
           operands.size());
    }
    Scope inner{visit.name + "/", visit.plain_name + "/", visit.training, visit.scope.folded};
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!operands[i].blocked_by.empty()) continue;
      Expr& x = operands[i].expr;
      if (operands[i].type != network.inputs[i].type) operands[i].type = {};
      within(fmt::format("layer '{}'", visit.name), [&] {
        for (int level = 0; level < visit.entry.time_axes; ++level) {
          if (i == 0) inner.folded.emplace_back(x.extent(0), x.extent(1));
          x = fold_time(x);
        }
        if (size_is_open_) check_declared_size(network.inputs[i].spec.shape, x.shape());
      });
    }
    Values results = run(network, operands, inner);
    if (visit.entry.time_axes == 0 && visit.entry.traced_class.empty()) return results;
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].blocked_by.empty()) return skip(visit, "", results[i].blocked_by);
      const Expr y = unfolded(results[i].expr, inner, visit.scope.folded.size());
      results[i] = record(visit, i, y, graph_.size());
    }
    return results;
  }

  Values call_layer(const Visit& visit, const Values& operands, const StandIn* stand_in) {
    const std::string& problem =
        visit.entry.problem.empty() ? visit.step.problem : visit.entry.problem;
    if (!stand_in && !problem.empty())
      return skip(visit, problem, visit.name, is_replaceable(visit.entry));
    std::vector<Expr> tensors;
    IntegerType type = stand_in || operands.empty() ? IntegerType{} : operands[0].type;
    for (const Value& operand : operands) {
      if (!operand.blocked_by.empty()) return skip(visit, "", operand.blocked_by);
      tensors.push_back(operand.expr);
      if (operand.type != type) type = {};
    }
    const ValueId first_node = graph_.size();
    std::vector<Expr> outputs;
    try {
      outputs = stand_in ? std::vector{(*stand_in)(tensors)} : compute(visit, tensors, type);
    } catch (const Unsupported& reason) {
      return skip(visit, reason.what(), visit.name, is_replaceable(visit.entry));
    } catch (const Error& error) {
      const std::string place = fmt::format("layer '{}'", visit.name);
      if (stand_in) within(place, [] { throw; });
      return skip(visit, building_problem(graph_, place, error), visit.name);
    }
    Values results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      results.push_back(record(visit, i, outputs[i], i == 0 ? first_node : graph_.size()));
      results.back().type = type;
    }
    if (stand_in) {
      // The replaced layer's weights are still counted, but play no part.
      for (Weight& weight : graph_.layers.back().weights) weight.role = WeightRole::other;
    }
    return results;
  }

  /// Turns `type` from that of the tensors into that of the results.
  std::vector<Expr> compute(const Visit& visit, std::span<const Expr> tensors, IntegerType& type) {
    const LayerEntry& entry = visit.entry;
    Call call(graph_, dialect_, visit.step.arguments, tensors);
    call.fetch = [&](int slot, const Shape&) { return entry.weights[slot].values; };
    call.training = visit.training;
    call.recorded = visit.step.recorded;
    Expr first =
        entry.operation ? call.run(entry.operation->apply) : call.run(entry.recipe.forward);
    type = follow_integers(entry, call, type, first);
    if (!call.warning.empty()) {
      graph_.warnings.push_back(fmt::format("layer '{}' {}", visit.name, call.warning));
    }
    call.more_outputs.insert(call.more_outputs.begin(), std::move(first));
    return std::move(call.more_outputs);
  }

  /// Lists one result of a layer.
  Value record(const Visit& visit, size_t output, Expr y, ValueId first_node) {
    if (y.view.channel_axis < 0) {
      y.view.channel_axis = channels_first_ && y.rank() > 2 ? 1 : y.rank() - 1;
    }
    const ValueId end_node = graph_.size();
    Layer layer{output == 0 ? visit.name : distinct(fmt::format("{}:{}", visit.name, output)),
                visit.entry.shown_type(), unfolded(y, visit.scope, 0).view, first_node, end_node};
    if (output == 0) layer.weights = visit.entry.weights;
    graph_.layers.push_back(std::move(layer));
    return {std::move(y), graph_.layers.back().name};
  }

  Values skip(const Visit& visit, std::string_view problem, const std::string& blocked_by,
              bool replaceable = false) {
    graph_.skipped.push_back({visit.name, visit.entry.shown_type(),
                              problem.empty() ? "" : skip_cause(visit.name, problem, replaceable),
                              blocked_by, visit.entry.weights});
    return {{{}, visit.name, blocked_by}};
  }

  /// y with the time axes restored that the scope has folded, but for the first `kept`.
  static Expr unfolded(Expr y, const Scope& scope, size_t kept) {
    for (size_t level = scope.folded.size(); level-- > kept;) {
      y = unfold_time(y, scope.folded[level].first, scope.folded[level].second);
    }
    return y;
  }

  /// Where the caller chooses the size, a nested model's own declaration limits the choice. Where
  /// the file fixes it, Keras has already accepted any difference.
  static void check_declared_size(const Shape& declared, const Shape& shape) {
    for (size_t axis = 1; axis < declared.size(); ++axis) {
      if (declared.size() != shape.size() ||
          (declared[axis] >= 0 && declared[axis] != shape[axis])) {
        fail("takes an input of shape {}, not {}", to_string(declared), to_string(shape));
      }
    }
  }

  std::string distinct(std::string name) {
    const int use = ++uses_[name];
    return use == 1 ? std::move(name) : distinct(fmt::format("{}@{}", name, use));
  }

  const StandIn* stand_in_for(const Visit& visit) {
    for (const std::string* name : {&visit.name, &visit.plain_name}) {
      const auto found = stand_ins_.find(*name);
      if (found != stand_ins_.end()) {
        replaced_.insert({visit.name, visit.plain_name});
        return &found->second;
      }
    }
    return nullptr;
  }

  const Dialect& dialect_;
  const StandIns& stand_ins_;
  Graph graph_;
  bool size_is_open_ = false;
  bool channels_first_ = false;
  int visits_ = 0;
  std::unordered_map<std::string, int> uses_;
  std::set<std::string> replaced_;
};

}  // namespace

Graph lower_network(const Network& network, const Dialect& dialect,
                    std::span<const InputSpec> inputs, std::span<const Shape> shapes,
                    const StandIns& stand_ins) {
  return Lowering(dialect, stand_ins).lower(network, inputs, shapes);
}

}  // namespace cnnscope::keras
