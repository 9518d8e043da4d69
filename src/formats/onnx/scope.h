#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "formats/onnx/model_proto.h"
#include "formats/onnx/value.h"

namespace cnnscope::onnx {

/// A value, or the reason that there is none.
struct Slot {
  Value value;
  /// The skipped layer that it depends on, or empty.
  std::string blocked_by = {};
  /// A function's optional input that its caller left out.
  bool absent = false;
};

/// The names of the main graph, of a branch, or of one call of a function.
struct Scope {
  int64_t opset = 0;
  int depth = 0;
  /// A branch sees the names of the graph around it.
  const Scope* parent = nullptr;
  /// Inside a function: its caller's attributes, followed by its defaults.
  const Attributes* arguments = nullptr;
  /// Goes before a tensor's name to make its layer's.
  std::string prefix;
  /// A branch's or a function's outputs go by the names that its caller gives them.
  std::unordered_map<std::string_view, std::string> output_names;
  std::unordered_map<std::string_view, Slot> slots;

  const Slot& operator[](std::string_view name) const;
  void define(std::string_view name, Slot slot);
  std::string layer_name(std::string_view tensor) const;
  /// The node with the caller's attributes in place of its references to them.
  NodeProto resolved(NodeProto node) const;
};

}  // namespace cnnscope::onnx
