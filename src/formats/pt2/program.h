#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/json_value.h"
#include "formats/element_type.h"
#include "graph/graph.h"

namespace cnnscope::pt2 {

struct Argument {
  enum class Kind { none, number, text, variable, list, other };
  Kind kind = Kind::none;
  double number = 0;
  std::string text = {};
  int variable = -1;
  std::vector<Argument> items = {};
};

/// A tensor, or a number that follows from the inputs' sizes.
struct Variable {
  /// The file's name for it.
  std::string name;
  bool is_tensor = false;
  ElementType type = ElementType::undefined;
  /// -1 is an extent that depends on the inputs' sizes.
  Shape shape = {};
  /// How it lay in PyTorch's memory for the example. Contiguous is row-major.
  Shape strides = {};
  bool contiguous = true;
  int64_t offset = 0;
  /// For a stored tensor: its values, and which of their axes each of its own is.
  Weight stored = {};
  Axes order = {};
  /// Empty for what no node reads and no module returns, unless it is a node's first result.
  std::string layer = {};
  /// A module or the model returns it.
  bool is_result = false;
};

/// One call of a module.
struct ModuleCall {
  std::string path;
  std::string kind;
  /// How many calls of that module came before.
  int number = 0;
};

struct Node {
  /// "aten", another library of operators, or "python" for arithmetic on sizes.
  std::string library;
  /// Without the overload, or the underscore that means in place.
  std::string name;
  bool in_place = false;
  /// The first tensor, which some operators call "input", is always "self".
  std::vector<std::pair<std::string, Argument>> arguments = {};
  std::vector<int> outputs = {};
  /// The calls that it is made in, outermost first, without the model's own.
  std::vector<int> calls = {};

  const Argument* find(std::string_view key) const;
  /// The variable that an argument is, or -1.
  int variable(std::string_view key) const;
  std::vector<int> inputs() const;
};

/// An extent of an input that the file leaves open.
struct OpenExtent {
  int input = 0;
  int axis = 0;
  /// As SymPy prints it.
  std::string formula;
  int64_t example = 0;
};

/// An exported program, with the bodies of `no_grad` and `autocast` blocks inlined.
struct Program {
  std::string torch_version;
  std::vector<Variable> variables;
  std::vector<Node> nodes;
  std::vector<ModuleCall> calls;
  std::vector<int> inputs;
  /// Each under its keys in what the model returns, such as "logits". Empty where it has none.
  std::vector<std::pair<std::string, int>> outputs;

  std::vector<OpenExtent> open_extents;
  /// The least and the most for each symbol.
  std::map<std::string, std::pair<double, double>> ranges;
  /// Python's conditions on the inputs' sizes, outside which the model takes other branches.
  std::vector<std::string> guards;

  /// The name of each stored tensor's variable in the state dictionary.
  std::map<int, std::string> stored_names;
};

/// Reads all but the weights and the layers' names.
Program read_program(const Json& model);

/// A JSON number, clamped so that sums and products of two fit 64 bits.
int64_t whole_number(double number);
/// A list of extents or strides, as they were for the example.
Shape example_sizes(const Json& sizes);
/// Whether these are the strides of row-major order.
bool is_dense(const Shape& shape, const Shape& strides);
ElementType element_type_of(const Json& tensor_meta);

}  // namespace cnnscope::pt2
