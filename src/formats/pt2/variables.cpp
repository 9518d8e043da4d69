#include "formats/pt2/variables.h"

namespace cnnscope::pt2 {
namespace {

/// Views are made again by recursion, so the chain must fit the stack.
constexpr int kDeepestView = 200;

/// An operator such as `unsqueeze_` changes no value, and the graph reads only its result from then
/// on.
bool writes_to_self(const Node& node, Memory memory) {
  return node.in_place && memory == Memory::fresh && node.variable("self") >= 0;
}

bool shares_memory(const Node& node, Memory memory, const Variable& from, const Variable& to) {
  if (memory == Memory::fresh || memory == Memory::copied) return false;
  if (memory == Memory::view) return true;
  // Its copy is in row-major order, and is only made of what is not.
  if (memory == Memory::reshaped) return from.contiguous == to.contiguous;
  const bool asks_copy = node.find("copy") && node.find("copy")->number != 0;
  return !asks_copy && from.type == to.type && from.strides == to.strides;
}

}  // namespace

Call Variables::call(const Node& node) {
  return {graph_, program_, node, [this](int variable) -> const Value& { return read(variable); }};
}

const Value& Variables::read(int variable) {
  Slot& view = slot(variable);
  if (view.writes != owner(variable).writes) {
    Call again = call(*view.maker);
    view.value = operator_for(*view.maker).lower(again).at(view.output);
    view.writes = owner(variable).writes;
  }
  return view.value;
}

void Variables::place(const Node& node, size_t output, Memory memory) {
  const int self = node.variable("self");
  const int variable = node.outputs[output];
  if (self < 0) return;
  Slot& placed = slots_[variable];
  if (writes_to_self(node, memory)) {
    placed.same_as = home(self);
  } else if (shares_memory(node, memory, program_.variables[self], program_.variables[variable])) {
    placed.depth = slot(self).depth + 1;
    if (placed.depth > kDeepestView)
      fail<ModelError>("views are nested past the limit of {}", kDeepestView);
    placed.owner = static_cast<int>(&owner(self) - slots_.data());
    placed.writes = owner(self).writes;
    placed.maker = &node;
    placed.output = output;
  }
}

void Variables::define(const Node& node, size_t output, Memory memory, Value value) {
  const int variable = node.outputs[output];
  place(node, output, memory);
  writes_to_self(node, memory) ? write(variable, std::move(value))
                               : define(variable, std::move(value));
}

void Variables::write(int variable, Value value) {
  std::vector<Slot*> changed;
  Expr values = value.expr;
  for (int at = variable; slot(at).maker; at = slot(at).maker->variable("self")) {
    Slot& view = slot(at);
    if (!view.value.written) {
      fail<Unsupported>("writes through a view made by {}, which is not supported",
                        view.maker->name);
    }
    const Expr viewed = read(view.maker->variable("self")).expr;
    view.value.expr = values;
    view.value.window.clear();
    values = view.value.written(build::as_float(viewed), values);
    changed.push_back(&view);
  }
  Slot& whole = owner(variable);
  if (!changed.empty() && !whole.value.weights.empty()) value.weights = whole.value.weights;
  whole.value = values;
  if (!whole.value.is_data()) whole.value.weights = std::move(value.weights);
  ++whole.writes;
  for (Slot* view : changed) {
    view->writes = whole.writes;
    view->value.weights = whole.value.weights;
  }
}

const std::string& Variables::blocked_by(int variable) {
  return slot(variable).blocked_by.empty() ? owner(variable).blocked_by : slot(variable).blocked_by;
}

void Variables::block(const Node& node, Memory memory, const std::string& layer) {
  const auto block_once = [&](Slot& blocked) {
    if (blocked.blocked_by.empty()) blocked.blocked_by = layer;
  };
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    place(node, i, memory);
    block_once(slot(node.outputs[i]));
  }
  // An operator that returns nothing can only be there for what it writes.
  const bool writes_any = node.outputs.empty() || (node.in_place && node.variable("self") < 0);
  for (const int input : node.inputs()) {
    const bool is_written = writes_any || input == node.variable("out") ||
                            (writes_to_self(node, memory) && input == node.variable("self"));
    if (is_written && program_.variables[input].is_tensor) block_once(owner(input));
  }
}

}  // namespace cnnscope::pt2
