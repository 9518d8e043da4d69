#include "formats/onnx/operators.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "core/text.h"
#include "formats/onnx/onnx.h"

namespace cnnscope::onnx {
namespace {

using Family = OperatorFamily<Operator>;

constexpr std::string_view kRuntimeDomain = "com.microsoft";
constexpr Family kFamilies[] = {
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
    {"ONNX Runtime's fusions", fused_operators, kRuntimeDomain},
    {"ONNX Runtime's quantisation", runtime_quantization_operators, kRuntimeDomain},
};

const Operator& row_for(std::string_view domain, std::string_view type) {
  static const auto table = [] {
    std::map<std::pair<std::string_view, std::string_view>, const Operator*> rows;
    for (const Family& family : kFamilies) {
      for (const Operator& row : family.rows())
        rows.emplace(std::pair(family.domain, row.name), &row);
    }
    return rows;
  }();
  const auto found = table.find({domain, type});
  if (found != table.end()) return *found->second;
  if (!domain.empty()) fail<Unsupported>("is a custom operator, from '{}'", domain);
  fail<Unsupported>("is an operator that is not supported");
}

}  // namespace

const Operator& operator_for(const NodeProto& node) {
  const Operator& row = row_for(node.domain, node.type);
  for (const Attribute& attribute : node.attributes) {
    if (!is_one_of(attribute.name, row.attributes)) {
      fail<Unsupported>("has the attribute '{}', which is not supported", attribute.name);
    }
  }
  return row;
}

Results lowered_as(std::string_view type, Call& call, const std::vector<Value>& inputs,
                   Attributes attributes, std::optional<int64_t> opset) {
  NodeProto node{.outputs = {"y"}, .attributes = std::move(attributes)};
  std::ranges::copy(call.attributes(), std::back_inserter(node.attributes));
  std::vector<const Value*> given;
  given.reserve(inputs.size());
  for (const Value& input : inputs) given.push_back(input.expr.graph ? &input : nullptr);
  Call inner(call.graph, node, given, opset.value_or(call.opset));
  Results results = row_for("", type).lower(inner);
  std::ranges::copy(inner.weights, std::back_inserter(call.weights));
  return results;
}

OperatorNames supported_operators() {
  auto families = operator_names(kFamilies, &Operator::name);
  // It has no row, since it runs a graph: see Lowering::run_branch.
  families.push_back({"Control flow", {"If"}});
  return families;
}

}  // namespace cnnscope::onnx
