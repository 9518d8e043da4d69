#include "formats/onnx/operators.h"

#include <algorithm>
#include <map>

#include "core/text.h"
#include "formats/onnx/onnx.h"

namespace cnnscope::onnx {
namespace {

constexpr std::pair<std::string_view, std::span<const Operator> (*)()> kFamilies[] = {
    {"Convolution and pooling", window_operators},
    {"Resizing and padding", resizing_operators},
    {"Activations", activation_operators},
    {"Normalisation", normalization_operators},
    {"Arithmetic and logic", arithmetic_operators},
    {"Matrices", matrix_operators},
    {"Attention", attention_operators},
    {"Recurrent", recurrent_operators},
    {"Reductions", reduction_operators},
    {"Shapes and sequences", shape_operators},
    {"Indexing", indexing_operators},
    {"Constants and types", constant_operators},
    {"Quantisation", quantization_operators},
};

}  // namespace

const Operator& operator_for(const NodeProto& node) {
  static const auto table = [] {
    std::map<std::string_view, const Operator*> rows;
    for (const auto& [title, family] : kFamilies) {
      for (const Operator& row : family()) rows.emplace(row.name, &row);
    }
    return rows;
  }();
  if (!node.domain.empty()) fail<Unsupported>("is a custom operator, from '{}'", node.domain);
  const auto found = table.find(node.type);
  if (found == table.end()) fail<Unsupported>("is an operator that is not supported");
  for (const Attribute& attribute : node.attributes) {
    if (!is_one_of(attribute.name, found->second->attributes)) {
      fail<Unsupported>("has the attribute '{}', which is not supported", attribute.name);
    }
  }
  return *found->second;
}

std::vector<std::pair<std::string, std::vector<std::string>>> supported_operators() {
  std::vector<std::pair<std::string, std::vector<std::string>>> families;
  for (const auto& [title, family] : kFamilies) {
    std::vector<std::string> names;
    for (const Operator& row : family()) names.emplace_back(row.name);
    std::ranges::sort(names);
    families.emplace_back(title, std::move(names));
  }
  // It has no row, since it runs a graph: see Lowering::run_branch.
  families.push_back({"Control flow", {"If"}});
  return families;
}

}  // namespace cnnscope::onnx
