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
    const ValueId first_node = graph_.size();
    const Expr value = within(fmt::format("the stand-in for '{}'", name),
                              [&] { return stood_in(found->second, inputs); });
    layers_.add(name, node.type, value, first_node);
    scope.define(output, {Value(value, ElementType::float32)});
  }
}

/// Stand-ins are Keras layers, so they get the inputs that are not constants, channels last.
Expr Replacements::stood_in(const StandIn& stand_in, std::span<const Value* const> inputs) const {
  std::vector<Expr> data;
  int channel_axis = -1;
  for (const Value* input : inputs) {
    if (!input || !input->is_data()) continue;
    const Expr x = build::as_float(input->expr);
    if (data.empty()) channel_axis = layers_.channel_axis(x);
    data.push_back(x.rank() > 0 ? build::move_axis(x, layers_.channel_axis(x), -1) : x);
  }
  if (data.empty()) fail<UsageError>("that node has no input that depends on the model's");
  Expr result = stand_in(data);
  if (result.rank() == 0 || result.rank() != data[0].rank()) return result;
  return build::move_axis(result, -1, channel_axis);
}

}  // namespace cnnscope::onnx
