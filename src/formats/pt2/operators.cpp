#include "formats/pt2/operators.h"

#include <algorithm>
#include <map>

#include "core/text.h"
#include "formats/pt2/pt2.h"
#include "formats/pt2/sizes.h"

namespace cnnscope::pt2 {
namespace {

constexpr OperatorFamily<Operator> kFamilies[] = {
    {"Convolution and pooling", window_operators},
    {"Resizing and padding", resizing_operators},
    {"Activations", activation_operators},
    {"Normalisation", normalization_operators},
    {"Arithmetic and logic", arithmetic_operators},
    {"Matrices, attention and recurrence", matrix_operators},
    {"Reductions", reduction_operators},
    {"Views", view_operators},
    {"Joining and repeating", movement_operators},
    {"Indexing", indexing_operators},
    {"Constants, types and checks", constant_operators},
};

/// Writing to the result of one of these must not go unnoticed, though it cannot be computed.
constexpr std::string_view kUnsupportedViews =
    "adjoint conj imag real resolve_conj resolve_neg view_as_complex view_as_real dsplit hsplit "
    "vsplit";

Results unknown_operator(Call& call) {
  if (is_one_of(call.node.library, "aten python higher_order")) {
    fail<Unsupported>("is an operator that is not supported");
  }
  fail<Unsupported>("is a custom operator, from '{}'", call.node.library);
}

Results size_arithmetic(Call& call) {
  std::vector<double> operands;
  for (const auto& [name, argument] : call.node.arguments) operands.push_back(call.number(name));
  const std::optional<double> result = size_function(call.node.name, operands);
  return result ? Value(*result) : unknown_operator(call);
}

}  // namespace

Operator operator_for(const Node& node) {
  static const auto table = [] {
    std::map<std::string_view, Operator> rows;
    for (const auto& family : kFamilies) {
      for (const Operator& row : family.rows()) {
        for (const std::string_view name : words(row.names)) rows.emplace(name, row);
      }
    }
    return rows;
  }();
  if (node.library == "python") return {"", size_arithmetic};
  const std::string name = node.library == "aten" ? node.name : node.library + "." + node.name;
  if (const auto found = table.find(name); found != table.end()) return found->second;
  // Each view has a twin that copies.
  constexpr std::string_view kCopy = "_copy";
  const auto twin =
      table.find(name.ends_with(kCopy) ? name.substr(0, name.size() - kCopy.size()) : "");
  if (twin != table.end() && twin->second.memory == Memory::view) return {"", twin->second.lower};
  return {"", unknown_operator, is_one_of(name, kUnsupportedViews) ? Memory::view : Memory::fresh};
}

OperatorNames supported_operators() { return operator_names(kFamilies, &Operator::names); }

}  // namespace cnnscope::pt2
