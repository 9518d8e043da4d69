#include "formats/pt2/lowering.h"

#include <algorithm>
#include <set>

#include "core/shape.h"
#include "formats/pt2/names.h"
#include "formats/pt2/sizes.h"
#include "formats/pt2/variables.h"

namespace cnnscope::pt2 {
namespace {

class Lowering {
 public:
  Lowering(const Program& program, const StandIns& stand_ins)
      : program_(program),
        stand_ins_(stand_ins),
        layers_(graph_, false),
        variables_(graph_, program) {}

  Graph lower(std::span<const InputSpec> inputs, std::span<const Shape> shapes) && {
    define_inputs(inputs, shapes);
    graph_.misfit = broken_condition(program_, shapes);
    if (!graph_.misfit.empty()) return std::move(graph_);
    for (const auto& [variable, name] : program_.stored_names) add_stored(variable);
    for (const auto& [key, variable] : program_.outputs) outputs_.insert(variable);
    for (const Node& node : program_.nodes) run(node);
    for (const auto& [key, variable] : program_.outputs) {
      const std::string& name = program_.variables[variable].layer;
      if (layers_.contains(name)) layers_.mark_output(name);
    }
    check_stand_ins_used(stand_ins_, replaced_, graph_, "layer");
    return std::move(graph_);
  }

 private:
  void define_inputs(std::span<const InputSpec> inputs, std::span<const Shape> shapes) {
    const std::vector<Expr> given = add_inputs(graph_, inputs, shapes);
    for (size_t i = 0; i < given.size(); ++i) {
      variables_.define(program_.inputs[i], given[i]);
      if (shapes[i].empty() || inputs[i].shape[0] < 0 || inputs[i].shape[0] == shapes[i][0])
        continue;
      batch_ = {inputs[i].shape[0], shapes[i][0]};
    }
  }

  void add_stored(int variable) {
    const Variable& tensor = program_.variables[variable];
    if (!tensor.stored.values) return;
    Value value = build::transpose(build::constant(graph_, tensor.stored.values), tensor.order);
    if (!traits_of(tensor.type).integer && !tensor.shape.empty()) value.weights = {tensor.stored};
    variables_.define(variable, std::move(value));
  }

  std::string module_of(const Node& node) const {
    return node.calls.empty() ? "" : program_.calls[node.calls.back()].path;
  }

  /// The operator, or the class of the module whose result an inner one has already named.
  std::string type_of(const Node& node) const {
    if (node.name != kResultMark) return node.name;
    return node.calls.empty() ? "Identity" : program_.calls[node.calls.back()].kind;
  }

  std::string name_of(const Node& node) const {
    const std::string name = node.outputs.empty() ? "" : program_.variables[node.outputs[0]].layer;
    return name.empty() ? node.name : name;
  }

  void run(const Node& node) {
    Operator row = operator_for(node);
    std::string blocked_by;
    for (const int input : node.inputs()) {
      if (blocked_by.empty()) blocked_by = variables_.blocked_by(input);
    }
    const auto stand_in = stand_ins_.find(name_of(node));
    const bool is_replaced = stand_in != stand_ins_.end() && node.outputs.size() == 1;
    if (is_replaced) replaced_.insert(stand_in->first);
    if (node.name.starts_with("_assert") && !blocked_by.empty()) return;
    if (!blocked_by.empty()) return skip(node, row.memory, "", blocked_by);
    const ValueId first_node = graph_.size();
    Call call = variables_.call(node);
    try {
      if (is_replaced) {
        return define(call, Memory::fresh, stood_in(stand_in->second, call), first_node);
      }
      check_stored(node);
      const Results results = row.lower(call);
      call.check_all_read();
      check_results(node, results);
      define(call, row.memory, results, first_node);
    } catch (const Unsupported& unsupported) {
      skip(node, row.memory, unsupported.what(), "");
    } catch (const Error& error) {
      if (is_replaced) throw;
      const std::string place = fmt::format("layer '{}' ({})", name_of(node), node.name);
      skip(node, row.memory, building_problem(graph_, place, error), "");
    }
  }

  Expr stood_in(const StandIn& stand_in, const Call& call) {
    std::vector<Expr> data;
    for (const int input : call.node.inputs()) {
      if (variables_.read(input).is_data()) data.push_back(variables_.read(input).expr);
    }
    return layers_.stood_in(name_of(call.node), stand_in, data);
  }

  void check_stored(const Node& node) const {
    for (const int input : node.inputs()) {
      const auto stored = program_.stored_names.find(input);
      if (stored == program_.stored_names.end() || program_.variables[input].stored.values)
        continue;
      fail<Unsupported>("reads '{}', which is pickled, absent or of a type that is not supported",
                        stored->second);
    }
  }

  /// The file states each tensor's shape, which shows any size that was written into the graph.
  void check_results(const Node& node, const Results& results) const {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Variable& stated = program_.variables[node.outputs[i]];
      if (i > 0 && stated.layer.empty()) continue;
      if (i >= results.size()) fail<Unsupported>("has {} outputs, which is not supported", i + 1);
      if (!stated.is_tensor) continue;
      if (stated.type == ElementType::undefined || !results[i].expr.graph) {
        fail<Unsupported>("gives values of a type that is not supported");
      }
      Shape wanted = stated.shape;
      const Shape shape = results[i].expr.shape();
      // A stand-in may change any shape, and `squeeze` drops an open axis that happens to be of 1.
      if (!replaced_.empty() ||
          (wanted.size() != shape.size() && std::ranges::count(wanted, -1) > 0))
        continue;
      if (batch_.first > 0 && results[i].is_data() && !wanted.empty() && wanted[0] > 0) {
        wanted[0] = wanted[0] / batch_.first * batch_.second;
      }
      if (!std::ranges::equal(wanted, shape,
                              [](int64_t a, int64_t b) { return a < 0 || a == b; })) {
        fail("gives shape {}, and was exported for {}", to_string(shape), to_string(stated.shape));
      }
    }
  }

  void define(Call& call, Memory memory, Results results, ValueId first_node) {
    const Node& node = call.node;
    const bool changes_nothing =
        graph_.size() == first_node && (memory == Memory::converted || memory == Memory::copied);
    results.resize(std::min(results.size(), node.outputs.size()));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].is_data()) results[i].weights = weights_of_constant(call.weights);
      variables_.define(node, i, memory, results[i]);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Variable& variable = program_.variables[node.outputs[i]];
      const bool is_shown = results[i].is_data() || outputs_.contains(node.outputs[i]);
      if (!is_shown || variable.layer.empty() || (changes_nothing && !variable.is_result)) continue;
      layers_.add(variable.layer, type_of(node), results[i].expr, first_node,
                  std::exchange(call.weights, {}));
      graph_.layers.back().module = module_of(node);
      first_node = graph_.size();
    }
    if (!call.warning.empty() && warnings_.insert(call.warning).second) {
      graph_.warnings.push_back(fmt::format("layer '{}' {}", name_of(node), call.warning));
    }
  }

  void skip(const Node& node, Memory memory, const std::string& trouble,
            const std::string& blocked_by) {
    SkippedNode skipped{type_of(node), trouble, blocked_by};
    for (const int input : node.inputs()) {
      const Variable& tensor = program_.variables[input];
      if (tensor.stored.values && !traits_of(tensor.type).integer)
        skipped.weights.push_back(tensor.stored);
    }
    skipped.replaceable =
        node.library != "aten" && node.outputs.size() == 1 && skipped.weights.empty();
    if (blocked_by.empty()) layers_.skip(name_of(node), skipped);
    for (const int output : node.outputs) {
      const Variable& variable = program_.variables[output];
      if (variable.is_tensor && !variable.layer.empty() && !layers_.contains(variable.layer))
        layers_.skip(variable.layer, skipped);
    }
    variables_.block(node, memory, skipped.blocked_by);
  }

  const Program& program_;
  const StandIns& stand_ins_;
  Graph graph_;
  LayerList layers_;
  Variables variables_;
  /// Where they differ, the batch size that the file fixes and the one that was given.
  std::pair<int64_t, int64_t> batch_;
  std::set<int> outputs_;
  std::set<std::string> replaced_;
  std::set<std::string> warnings_;
};

}  // namespace

Graph lower_program(const Program& program, std::span<const InputSpec> inputs,
                    std::span<const Shape> shapes, const StandIns& stand_ins) {
  return Lowering(program, stand_ins).lower(inputs, shapes);
}

}  // namespace cnnscope::pt2
