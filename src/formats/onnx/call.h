#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/onnx/model_proto.h"
#include "formats/onnx/value.h"

namespace cnnscope::onnx {

/// One node, as its operator's function sees it. Accessors throw where the node is malformed.
class Call {
 public:
  Call(Graph& graph, const NodeProto& node, std::span<const Value* const> inputs, int64_t opset)
      : graph(graph), opset(opset), node_(node), inputs_(inputs) {}

  Graph& graph;
  const int64_t opset;
  /// The weights among the inputs read so far.
  std::vector<Weight> weights;

  std::string_view type() const { return node_.type; }
  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return node_.outputs.size(); }
  bool has_input(size_t i) const { return i < inputs_.size() && inputs_[i] != nullptr; }
  bool has_output(size_t i) const { return i < output_count() && !node_.outputs[i].empty(); }

  /// An input that is never a weight: a shape, a bound, a scale.
  const Value& setting(size_t i) const;
  /// An input that is data or a weight.
  const Value& value(size_t i, WeightRole role = WeightRole::other);
  Expr input(size_t i, WeightRole role = WeightRole::other) { return value(i, role).floats(); }
  std::vector<Value> all_values();
  /// The first `count` inputs, to be handed on. One that is left out has no graph.
  std::vector<Value> first_inputs(size_t count) const;
  const std::vector<Value>& sequence(size_t i) const;
  /// A setting that holds one known number.
  float scalar_input(size_t i) const;
  int64_t integer_input(size_t i) const;

  const Attributes& attributes() const { return node_.attributes; }
  bool has(std::string_view name) const { return find_attribute(node_.attributes, name); }
  template <class Kind>
  const Kind& attribute(std::string_view name) const {
    const Attribute* found = find_attribute(node_.attributes, name);
    if (!found) fail<ModelError>("the attribute '{}' is missing", name);
    if (const Kind* value = std::get_if<Kind>(&found->value)) return *value;
    fail<ModelError>("the attribute '{}' is of the wrong type", name);
  }
  template <class Kind>
  Kind attribute(std::string_view name, Kind fallback) const {
    return has(name) ? attribute<Kind>(name) : std::move(fallback);
  }
  int64_t integer(std::string_view name, int64_t fallback) const {
    return attribute(name, fallback);
  }
  float number(std::string_view name, float fallback) const { return attribute(name, fallback); }
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback) != 0;
  }
  /// The "axis" attribute, in 0..rank-1.
  int axis(int64_t fallback, int rank) const;
  /// A list that was an attribute in early opsets and is input `i` in later ones.
  std::optional<Integers> list(std::string_view name, size_t i) const;

  /// Throws Unsupported if any of these inputs is given. `what` says what they are.
  void refuse_inputs(std::initializer_list<size_t> inputs, std::string_view what) const;
  /// The branch that an If takes.
  const GraphProto& branch() const;
  /// Gives a result whatever its operator left to be taken from the inputs: see Value.
  void settle_type(Value& result) const;

  /// The meaning of a text attribute. The first choice is the default.
  template <class Meaning>
  Meaning choice(std::string_view name,
                 std::initializer_list<std::pair<std::string_view, Meaning>> choices) const {
    const std::string_view text = attribute(name, choices.begin()->first);
    for (const auto& [spelling, meaning] : choices) {
      if (spelling == text) return meaning;
    }
    fail<Unsupported>("has {} '{}', which is not supported", name, text);
  }

 private:
  const Value& any_input(size_t i) const;

  const NodeProto& node_;
  std::span<const Value* const> inputs_;
};

}  // namespace cnnscope::onnx
