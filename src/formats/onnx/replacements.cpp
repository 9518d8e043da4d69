#include "formats/onnx/replacements.h"

#include <algorithm>

#include "core/error.h"

namespace cnnscope::onnx {

bool Replacements::gave(std::string_view output, const Scope& scope) const {
  return !replaced_.empty() && scope.slots.contains(output);
}

bool Replacements::gave_all(const NodeProto& node, const Scope& scope) const {
  return std::ranges::all_of(
      node.outputs, [&](std::string_view output) { return output.empty() || gave(output, scope); });
}

void Replacements::run(const NodeProto& node, std::span<const Value* const> inputs, bool is_blocked,
                       Scope& scope) {
  if (stand_ins_.empty()) return;
  for (const std::string_view output : node.outputs) {
    if (output.empty()) continue;
    const std::string name = scope.layer_name(output);
    auto found = stand_ins_.find(name);
    if (found == stand_ins_.end() && output == first_output(node)) {
      found = stand_ins_.find(std::string(node.name));
    }
    if (found == stand_ins_.end()) continue;
    replaced_.insert(found->first);
    if (is_blocked) continue;
    std::vector<Expr> data;
    for (const Value* input : inputs) {
      if (input && input->is_data()) data.push_back(input->expr);
    }
    const ValueId first_node = graph_.size();
    const Expr value = layers_.stood_in(name, found->second, data);
    layers_.add(name, node.type, value, first_node);
    scope.define(output, {Value(value, ElementType::float32)});
  }
}

}  // namespace cnnscope::onnx
