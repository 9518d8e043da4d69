#include "formats/onnx/scope.h"

namespace cnnscope::onnx {

const Slot& Scope::operator[](std::string_view name) const {
  for (const Scope* scope = this; scope; scope = scope->parent) {
    const auto found = scope->slots.find(name);
    if (found != scope->slots.end()) return found->second;
  }
  fail("no earlier node produces the tensor '{}'. Export the model again", name);
}

void Scope::define(std::string_view name, Slot slot) {
  if (!slots.emplace(name, std::move(slot)).second) {
    fail("two tensors have the name '{}'. Export the model again", name);
  }
}

std::string Scope::layer_name(std::string_view tensor) const {
  const auto found = output_names.find(tensor);
  return found != output_names.end() ? found->second : prefix + std::string(tensor);
}

NodeProto Scope::resolved(NodeProto node) const {
  Attributes attributes;
  for (const Attribute& attribute : node.attributes) {
    const Attribute* source =
        attribute.reference.empty() ? &attribute : find_attribute(*arguments, attribute.reference);
    if (source) attributes.push_back({.name = attribute.name, .value = source->value});
  }
  node.attributes = std::move(attributes);
  return node;
}

}  // namespace cnnscope::onnx
