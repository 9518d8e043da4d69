#include "formats/pt2/program.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/text.h"

namespace cnnscope::pt2 {
namespace {

constexpr int kSchema = 8;

/// The file writes a choice among kinds as an object of one key.
std::pair<std::string_view, const Json&> chosen(const Json& choice) {
  if (!choice.is_object() || choice.items.empty()) return {"", choice};
  return {choice.keys[0], choice.items[0]};
}

/// An extent or a stride, as it was for the example.
double example_of(const Json& size) {
  return (size.has("as_expr") ? size["as_expr"]["hint"] : size)["as_int"].number;
}

/// Adds the path of keys to each leaf of a tree that PyTorch has flattened.
void add_leaf_names(const Json& tree, const std::string& path, const Json& tuple_fields,
                    std::vector<std::string>& names) {
  if (tree["type"].is_null()) return names.push_back(path);
  const std::string& context = tree["context"].text;
  Json keys = context.starts_with('[') ? Json::parse(context, nullptr)
                                       : tuple_fields[context]["field_names"];
  // A dataclass lists its fields, and then those that are None.
  if (keys.at(0).is_array()) keys = Json(keys.at(0));
  for (size_t i = 0; i < tree["children_spec"].items.size(); ++i) {
    std::string key = keys.at(i).text;
    if (key.empty() && !path.empty()) key = std::to_string(i);
    add_leaf_names(tree["children_spec"].at(i), path.empty() ? key : path + "." + key, tuple_fields,
                   names);
  }
}

class ProgramReader {
 public:
  Program read(const Json& model) && {
    const Json& module = model["graph_module"];
    Scope scope(module["graph"]);
    for (const Json& spec : module["signature"]["input_specs"].items) read_input(spec, scope);
    read_nodes(module["graph"], scope);
    read_outputs(module, scope);
    program_.torch_version = model["torch_version"].text;
    for (const Json& guard : model["guards_code"].items) program_.guards.push_back(guard.text);
    const Json& ranges = model["range_constraints"];
    for (size_t i = 0; i < ranges.keys.size(); ++i) {
      const Json& most = ranges.items[i]["max_val"];
      program_.ranges[ranges.keys[i]] = {
          ranges.items[i]["min_val"].number,
          most.is_number() ? most.number : std::numeric_limits<double>::infinity()};
    }
    return std::move(program_);
  }

 private:
  /// The names of one graph.
  struct Scope {
    explicit Scope(const Json& graph) {
      const Json& all = graph["tensor_values"];
      for (size_t i = 0; i < all.keys.size(); ++i) tensors.emplace(all.keys[i], &all.items[i]);
    }
    std::unordered_map<std::string_view, const Json*> tensors;
    std::unordered_map<std::string_view, int> variables;
  };

  int define(const std::string& name, Scope& scope) {
    Variable variable{name, scope.tensors.contains(name)};
    if (variable.is_tensor) {
      const Json& meta = *scope.tensors[name];
      variable.type = element_type_of(meta);
      variable.strides = example_sizes(meta["strides"]);
      variable.contiguous = is_dense(example_sizes(meta["sizes"]), variable.strides);
      variable.offset = whole_number(example_of(meta["storage_offset"]));
      for (const Json& size : meta["sizes"].items) {
        variable.shape.push_back(size.has("as_int") ? whole_number(size["as_int"].number) : -1);
      }
    }
    program_.variables.push_back(std::move(variable));
    return scope.variables[name] = static_cast<int>(program_.variables.size()) - 1;
  }

  /// Names are looked up, or with `defines` made.
  Argument argument(const Json& json, Scope& scope, bool defines = false) {
    using enum Argument::Kind;
    const auto [kind, content] = chosen(json);
    if (kind == "name" || kind == "as_name") {
      if (defines) return {.kind = variable, .variable = define(content.text, scope)};
      const auto found = scope.variables.find(content.text);
      if (found == scope.variables.end()) {
        fail("the graph reads '{}' before it is made. Export the model again", content.text);
      }
      return {.kind = variable, .variable = found->second};
    }
    if (kind == "as_none") return {};
    if (is_one_of(kind, "as_graph as_custom_obj as_complex as_device as_string_to_argument")) {
      return {other};
    }
    if (!kind.empty()) return argument(content, scope, defines);
    if (json.is_array()) {
      Argument all{list};
      for (const Json& item : json.items) all.items.push_back(argument(item, scope, defines));
      return all;
    }
    if (!json.is_string()) return {number, json.number};
    if (!is_one_of(json.text, "Infinity -Infinity NaN")) return {text, 0, json.text};
    return {number, std::strtod(json.text.c_str(), nullptr)};
  }

  void read_input(const Json& spec, Scope& scope) {
    const auto [kind, content] = chosen(spec);
    if (kind != "user_input") {
      if (!content.has("arg")) return;
      const int variable = define(content["arg"]["name"].text, scope);
      program_.stored_names[variable] = content[fmt::format("{}_name", kind)].text;
      return;
    }
    const int variable = argument(content["arg"], scope, true).variable;
    if (variable < 0) return;
    const Variable& input = program_.variables[variable];
    if (traits_of(input.type).bits == 0) {
      fail("input '{}' is not an array of real numbers. Export the model without it", input.name);
    }
    if (program_.inputs.size() >= limits::kModelInputs || input.shape.size() > limits::kRank) {
      fail("the inputs are past the limit of {}, or of {} axes", limits::kModelInputs,
           limits::kRank);
    }
    for (int axis = 0; axis < std::ssize(input.shape); ++axis) {
      if (input.shape[axis] >= 0) continue;
      const Json& size = (*scope.tensors[input.name])["sizes"].at(axis);
      if (!size.has("as_expr")) fail("input '{}' has a negative extent", input.name);
      program_.open_extents.push_back({static_cast<int>(program_.inputs.size()), axis,
                                       size["as_expr"]["expr_str"].text,
                                       whole_number(example_of(size))});
    }
    program_.inputs.push_back(variable);
  }

  /// From "key,path,class;key@2,path,class".
  std::vector<int> calls_in(std::string_view stack) {
    std::vector<int> calls;
    for (const std::string_view entry : words(stack, ';')) {
      const std::vector<std::string_view> fields = words(entry, ',');
      if (fields.size() != 3 || fields[1].empty() || fields[1].starts_with("_empty_nn_")) continue;
      const auto [known, is_new] = calls_.emplace(entry, program_.calls.size());
      calls.push_back(known->second);
      if (!is_new) continue;
      const std::string key(fields[0]);
      const double number = key.find('@') == key.npos ? 0 : atof(&key[key.rfind('@') + 1]);
      program_.calls.push_back({std::string(fields[1]),
                                std::string(fields[2].substr(fields[2].rfind('.') + 1)),
                                static_cast<int>(whole_number(number) % limits::kGraphNodes)});
    }
    return calls;
  }

  static Node named_node(std::string_view target) {
    constexpr std::string_view kOperators = "torch.ops.";
    const std::vector<std::string_view> parts = words(target, '.');
    if (!target.starts_with(kOperators) || parts.size() < 4) {
      return {"python", std::string(target.substr(target.rfind('.') + 1))};
    }
    Node node{std::string(parts[2]), std::string(parts[3])};
    if (node.name.starts_with("__") && node.name.size() > 4) {
      node.in_place = node.name[2] == 'i';
      node.name = "bitwise_" + node.name.substr(node.in_place ? 3 : 2);
      node.name.resize(node.name.size() - 2);
    } else if (node.name.ends_with('_')) {
      node.in_place = true;
      node.name.pop_back();
    }
    return node;
  }

  void read_nodes(const Json& graph, Scope& scope) {
    for (const Json& json : graph["nodes"].items) {
      Node node = named_node(json["target"].text);
      if (is_one_of(node.name, "wrap_with_set_grad_enabled wrap_with_autocast")) {
        read_block(json, scope);
        continue;
      }
      for (const Json& input : json["inputs"].items) {
        const std::string& name = input["name"].text;
        node.arguments.emplace_back(name == "input" ? "self" : name, argument(input["arg"], scope));
      }
      Node made{.arguments = {{"", argument(json["outputs"], scope, true)}}};
      node.outputs = made.inputs();
      node.calls = calls_in(json["metadata"]["nn_module_stack"].text);
      program_.nodes.push_back(std::move(node));
    }
  }

  /// A block's arguments are its settings, its body, and then the body's inputs.
  void read_block(const Json& node, Scope& scope) {
    const std::vector<Json>& inputs = node["inputs"].items;
    auto given = std::ranges::find_if(inputs, [](auto& x) { return x["arg"].has("as_graph"); });
    if (given == inputs.end()) fail("a block has no body. Export the model again");
    const Json& body = (*given++)["arg"]["as_graph"]["graph"];
    Scope inner(body);
    const auto bind = [&](const Json& name, Scope& to, const Json& value, Scope& from) {
      const int variable = argument(value, from).variable;
      if (variable >= 0) to.variables[chosen(chosen(name).second).second.text] = variable;
    };
    for (size_t i = 0; given != inputs.end(); ++i) {
      bind(body["inputs"].at(i), inner, (*given++)["arg"], scope);
    }
    read_nodes(body, inner);
    for (size_t i = 0; i < node["outputs"].items.size(); ++i) {
      bind(node["outputs"].at(i), scope, body["outputs"].at(i), inner);
    }
  }

  void read_outputs(const Json& module, Scope& scope) {
    std::vector<std::string> names;
    const std::string& tree = module["module_call_graph"].at(0)["signature"]["out_spec"].text;
    if (!tree.empty()) {
      add_leaf_names(Json::parse(tree, nullptr).at(1), "", module["treespec_namedtuple_fields"],
                     names);
    }
    size_t leaf = 0;
    for (const Json& spec : module["signature"]["output_specs"].items) {
      if (!spec.has("user_output")) continue;
      const int variable = argument(spec["user_output"]["arg"], scope).variable;
      if (variable >= 0 && program_.variables[variable].is_tensor) {
        program_.outputs.emplace_back(leaf < names.size() ? names[leaf] : "", variable);
      }
      ++leaf;
    }
  }

  Program program_;
  std::unordered_map<std::string_view, int> calls_;
};

void add_variables(const Argument& argument, std::vector<int>& variables) {
  if (argument.variable >= 0) variables.push_back(argument.variable);
  for (const Argument& item : argument.items) add_variables(item, variables);
}

}  // namespace

const Argument* Node::find(std::string_view key) const {
  for (const auto& [name, argument] : arguments) {
    if (name == key) return &argument;
  }
  return nullptr;
}

int Node::variable(std::string_view key) const { return find(key) ? find(key)->variable : -1; }

std::vector<int> Node::inputs() const {
  std::vector<int> variables;
  for (const auto& [name, argument] : arguments) add_variables(argument, variables);
  return variables;
}

int64_t whole_number(double number) {
  return std::isnan(number) ? 0 : static_cast<int64_t>(std::clamp(number, -0x1p31, 0x1p31));
}

Shape example_sizes(const Json& sizes) {
  Shape numbers;
  for (const Json& size : sizes.items) numbers.push_back(whole_number(example_of(size)));
  return numbers;
}

bool is_dense(const Shape& shape, const Shape& strides) {
  double dense = 1;
  for (size_t axis = std::min(shape.size(), strides.size()); axis-- > 0;) {
    if (shape[axis] > 1 && static_cast<double>(strides[axis]) != dense) return false;
    dense *= static_cast<double>(shape[axis]);
  }
  return true;
}

ElementType element_type_of(const Json& tensor_meta) {
  using enum ElementType;
  static const std::map<int64_t, ElementType> kTypes = {
      {1, uint8},   {2, int8},    {3, int16},   {4, int32},    {5, int64},
      {6, float16}, {7, float32}, {8, float64}, {12, boolean}, {13, bfloat16},
      {28, uint16}, {34, uint32}, {35, uint64}};
  constexpr int kStrided = 7;
  const auto found = kTypes.find(whole_number(tensor_meta["dtype"].number));
  return found == kTypes.end() || tensor_meta["layout"].number != kStrided ? undefined
                                                                           : found->second;
}

Program read_program(const Json& model) {
  if (const Json& schema = model["schema_version"]["major"]; schema.number != kSchema) {
    fail("is in schema {} of torch.export, and only {} is read. Export it with PyTorch 2.9 to 2.13",
         schema.brief(), kSchema);
  }
  return ProgramReader().read(model);
}

}  // namespace cnnscope::pt2
