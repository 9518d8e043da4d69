// A layer goes by the module whose result it is, as a forward hook sees that. A file says only
// which calls each node was made in, so a call's result is taken to be the last of its values that
// is read outside it. A mark is put where the call ends. Its name moves back to the node that made
// the value, unless an inner module has named that, or the value may have been written to since.
#include "formats/pt2/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>

namespace cnnscope::pt2 {
namespace {

/// The modules that marks are for, by the marks' variables.
using Marks = std::map<int, ModuleCall>;

int add_mark(Program& program, std::vector<Node>& nodes, int variable, std::vector<int> calls) {
  Variable copy = program.variables[variable];
  copy.stored = {};
  program.variables.push_back(std::move(copy));
  const int mark = static_cast<int>(program.variables.size()) - 1;
  const Argument source{.kind = Argument::Kind::variable, .variable = variable};
  nodes.push_back(
      {"aten", std::string(kResultMark), false, {{"self", source}}, {mark}, std::move(calls)});
  return mark;
}

/// For each call, the variable that it returns, or -1.
std::vector<int> likely_results(const Program& program) {
  std::vector<const Node*> makers(program.variables.size());
  std::vector<bool> varies(makers.size());
  for (const int input : program.inputs) varies[input] = true;
  std::vector<int> results(program.calls.size(), -1);
  const auto read_in = [&](int variable, const std::vector<int>& calls) {
    if (!makers[variable] || !program.variables[variable].is_tensor) return;
    for (const int call : makers[variable]->calls) {
      int& result = results[call];
      const auto rank = [&](int v) { return std::pair(v >= 0 && varies[v], v); };
      if (std::ranges::count(calls, call) == 0 && rank(variable) > rank(result)) result = variable;
    }
  };
  for (const Node& node : program.nodes) {
    for (const int output : node.outputs) {
      makers[output] = &node;
      if (!program.variables[output].is_tensor) continue;
      for (const int input : node.inputs()) {
        read_in(input, node.calls);
        if (varies[input]) varies[output] = true;
      }
    }
  }
  for (const auto& [name, variable] : program.outputs) read_in(variable, {});
  return results;
}

Marks inferred_marks(Program& program) {
  const std::vector<int> results = likely_results(program);
  std::vector<const Node*> ends(results.size());
  for (const Node& node : program.nodes) {
    for (const int call : node.calls) ends[call] = &node;
  }
  Marks marks;
  std::vector<Node> nodes;
  for (const Node& node : program.nodes) {
    std::vector<int> calls = node.calls;
    nodes.push_back(node);
    for (; !calls.empty(); calls.pop_back()) {
      const int call = calls.back();
      if (ends[call] != &node || results[call] < 0) continue;
      marks[add_mark(program, nodes, results[call], calls)] = program.calls[call];
    }
  }
  program.nodes = std::move(nodes);
  return marks;
}

Marks stated_marks(const Program& program, const Json& modules) {
  std::unordered_map<std::string_view, std::string_view> paths;
  for (size_t i = 0; i < modules.keys.size(); ++i) paths[modules.keys[i]] = modules.items[i].text;
  Marks marks;
  for (const Node& node : program.nodes) {
    if (node.name != kResultMark || node.outputs.size() != 1) continue;
    const auto path = paths.find(program.variables[node.outputs[0]].name);
    if (path != paths.end()) marks[node.outputs[0]] = {std::string(path->second)};
  }
  return marks;
}

class Namer {
 public:
  explicit Namer(Program& program) : program_(program), variables_(program.variables) {}

  void name(const Json& stated) && {
    const Marks marks =
        stated.is_null() ? inferred_marks(program_) : stated_marks(program_, stated["results"]);
    std::map<int, std::string> keys;
    for (auto& [key, variable] : program_.outputs) {
      variable = add_mark(program_, program_.nodes, variable, {});
      keys[variable] = key;
    }
    for (const auto& [mark, call] : marks) modules_.insert(call.path);
    for (size_t i = 0; i < program_.inputs.size(); ++i) {
      Variable& input = variables_[program_.inputs[i]];
      const std::string& given = stated["inputs"].at(i).text;
      input.layer = claim(given.empty() ? input.name : given);
    }
    for (const Node& node : program_.nodes) {
      const int mark = node.outputs.empty() ? -1 : node.outputs[0];
      if (marks.contains(mark)) {
        const ModuleCall& call = marks.at(mark);
        give(node, claim(call.path, call.number, true));
      } else if (keys.contains(mark)) {
        name_output(node, keys[mark]);
      } else {
        if (node.in_place) unchanged_.clear();
        for (const int output : node.outputs) unchanged_[output] = &node;
      }
    }
    name_operations();
  }

 private:
  /// `name`, or with a number where that is taken. Only a module gets a module's own name.
  std::string claim(const std::string& name, int number = 0, bool is_module = false) {
    int& next = next_numbers_[name];
    for (number = std::max(number, next);; ++number) {
      std::string numbered = number == 0 ? name : fmt::format("{}_{}", name, number);
      const bool is_own = is_module && number == 0;
      if ((!is_own && modules_.contains(numbered)) || !taken_.insert(numbered).second) continue;
      next = number + 1;
      return numbered;
    }
  }

  /// Returns the variable that got the name.
  int give(const Node& mark, std::string name) {
    const int source = mark.variable("self");
    const auto maker = unchanged_.find(source);
    const bool moves_back =
        maker != unchanged_.end() && variables_[source].layer.empty() &&
        (mark.calls.empty() || std::ranges::count(maker->second->calls, mark.calls.back()) > 0);
    const int named = moves_back ? source : mark.outputs[0];
    variables_[named].layer = std::move(name);
    variables_[named].is_result = true;
    return named;
  }

  void name_output(const Node& mark, const std::string& key) {
    int named = mark.variable("self");
    const std::string& known = variables_[named].layer;
    const bool keeps_name = unchanged_.contains(named) && !known.empty() &&
                            (key.empty() || key == known) && !outputs_.contains(named);
    if (!keeps_name) named = give(mark, claim(key.empty() ? "output" : key));
    program_.outputs[outputs_.size()].second = named;
    outputs_.insert(named);
  }

  void name_operations() {
    std::vector<bool> is_read(variables_.size());
    for (const Node& node : program_.nodes) {
      for (const int input : node.inputs()) is_read[input] = true;
    }
    for (const Node& node : program_.nodes) {
      if (node.name == kResultMark) continue;
      const std::string path =
          node.calls.empty() ? "" : program_.calls[node.calls.back()].path + "/";
      for (const int output : node.outputs) {
        const bool is_wanted = is_read[output] || output == node.outputs[0];
        if (!variables_[output].layer.empty() || !is_wanted) continue;
        variables_[output].layer = claim(path + node.name);
      }
    }
  }

  Program& program_;
  std::vector<Variable>& variables_;
  std::set<std::string> modules_;
  std::set<std::string> taken_;
  std::unordered_map<std::string, int> next_numbers_;
  /// The makers of the variables that were made since anything was written in place.
  std::map<int, const Node*> unchanged_;
  std::set<int> outputs_;
};

}  // namespace

void name_layers(Program& program, const Json& marks) { Namer(program).name(marks); }

}  // namespace cnnscope::pt2
