#include "formats/onnx/operators.h"

#include <algorithm>
#include <map>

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
    {"Reductions", reduction_operators},
    {"Shapes and sequences", shape_operators},
    {"Indexing", indexing_operators},
    {"Constants and types", constant_operators},
    {"Quantisation", quantization_operators},
};

bool has_word(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    const size_t end = std::min(words.find(' '), words.size());
    if (words.substr(0, end) == word) return true;
    words.remove_prefix(std::min(end + 1, words.size()));
  }
  return false;
}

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
    if (!has_word(found->second->attributes, attribute.name)) {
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
