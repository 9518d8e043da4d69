#include "formats/onnx/call.h"

#include <algorithm>

#include "core/shape.h"

namespace cnnscope::onnx {

const Value& Call::any_input(size_t i) const {
  if (!has_input(i)) fail<ModelError>("input {} is missing", i + 1);
  return *inputs_[i];
}

const Value& Call::setting(size_t i) const {
  const Value& value = any_input(i);
  if (value.sequence) fail<Unsupported>("takes a sequence, which is not supported");
  if (!value.expr.graph) {
    fail<Unsupported>("reads a tensor that is sparse or of element type {}, which is not supported",
                      static_cast<int>(value.type));
  }
  return value;
}

const Value& Call::value(size_t i, WeightRole role) {
  const Value& value = setting(i);
  for (const Weight& weight : value.weights) {
    const auto known = std::ranges::find(weights, weight.values, &Weight::values);
    // An exporter may store equal weights once, so one tensor can have two roles in one node.
    if (known != weights.end() && (role == WeightRole::other || role == known->role)) continue;
    Weight& added = weights.emplace_back(weight);
    added.role = value.weights.size() == 1 ? role : WeightRole::other;
    added.trainable = role != WeightRole::moving_mean && role != WeightRole::moving_variance;
  }
  return value;
}

std::vector<Value> Call::all_values() {
  std::vector<Value> values;
  for (size_t i = 0; i < std::max<size_t>(input_count(), 1); ++i) values.push_back(value(i));
  return values;
}

std::vector<Value> Call::first_inputs(size_t count) const {
  std::vector<Value> values(count);
  for (size_t i = 0; i < count; ++i) {
    if (has_input(i)) values[i] = setting(i);
  }
  return values;
}

const std::vector<Value>& Call::sequence(size_t i) const {
  if (!any_input(i).sequence) fail("input {} is not a sequence", i + 1);
  return *any_input(i).sequence;
}

float Call::scalar_input(size_t i) const {
  const Tensor values = setting(i).known();
  check_length("a scalar input", values.size(), 1);
  return values.data()[0];
}

int64_t Call::integer_input(size_t i) const {
  const Integers values = setting(i).integers();
  check_length("a scalar input", values.size(), 1);
  return values[0];
}

void Call::refuse_inputs(std::initializer_list<size_t> inputs, std::string_view what) const {
  for (const size_t i : inputs) {
    if (has_input(i)) fail<Unsupported>("takes {}, which is not supported", what);
  }
}

const GraphProto& Call::branch() const {
  return *attribute<Subgraph>(scalar_input(0) != 0 ? "then_branch" : "else_branch");
}

void Call::settle_type(Value& result) const {
  for (const Value* input : inputs_) {
    if (!input) continue;
    if (result.type == ElementType::undefined && result.expr.graph) result.type = input->type;
    if (result.is_integer() && result.switch_range == 0) result.switch_range = input->switch_range;
  }
}

int Call::axis(int64_t fallback, int rank) const {
  return normalized_axis(integer("axis", fallback), rank);
}

std::optional<Integers> Call::list(std::string_view name, size_t i) const {
  if (has_input(i)) return setting(i).integers();
  if (has(name)) return attribute<Integers>(name);
  return {};
}

}  // namespace cnnscope::onnx
