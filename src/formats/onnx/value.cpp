#include "formats/onnx/value.h"

#include <algorithm>
#include <cmath>

namespace cnnscope::onnx {

bool Value::is_shape_like() const {
  return is_integer() && expr.is_constant() && element_count(expr.shape()) <= kShapeLikeValues;
}

Expr Value::floats() const {
  if (switch_range > kExactInFloat) {
    fail<Unsupported>("computes with pooling indices past {}, which it would round", kExactInFloat);
  }
  return build::as_float(expr);
}

Tensor Value::known() const { return known_values(expr.is_constant() ? floats() : expr); }

Integers Value::integers() const {
  if (wide) return *wide;
  const Tensor values = known();
  Integers result;
  result.reserve(values.size());
  for (const float value : values.values()) {
    if (!(std::abs(value) < kExactInFloat)) {
      fail<Unsupported>("needs an integer near {:g} exactly, and it has been rounded", value);
    }
    result.push_back(static_cast<int64_t>(value));
  }
  return result;
}

Value stored_value(Graph& graph, const StoredTensor& tensor) {
  Value value(tensor.values ? build::constant(graph, tensor.values) : Expr(), tensor.type);
  value.wide = tensor.wide;
  value.stored_name = tensor.name;
  return value;
}

Value integer_value(Graph& graph, Shape shape, Integers values, ElementType type) {
  Tensor rounded(std::move(shape));
  std::ranges::transform(values, rounded.data(), [](int64_t x) { return static_cast<float>(x); });
  Value value(build::constant(graph, std::move(rounded)), type);
  value.wide = kept_if_wide(std::move(values));
  return value;
}

Value moved(std::span<const Value> parts, const std::function<Expr(std::span<const Expr>)>& move) {
  if (parts.empty()) fail("has no inputs");
  std::vector<Expr> operands;
  for (const Value& part : parts) operands.push_back(part.floats());
  Value result(move(operands), parts[0].type);
  if (std::ranges::none_of(parts, [](const Value& part) { return part.wide != nullptr; }) ||
      !result.is_shape_like() || !std::ranges::all_of(parts, &Value::is_shape_like)) {
    return result;
  }
  // Move the values' positions instead, and look the values up afterwards.
  Integers table;
  for (size_t i = 0; i < parts.size(); ++i) {
    operands[i] = tabulated(*result.expr.graph, operands[i].shape(),
                            [first = std::ssize(table)](int64_t at) { return first + at; });
    std::ranges::copy(parts[i].integers(), std::back_inserter(table));
  }
  Integers exact = Value(move(operands)).integers();
  for (int64_t& value : exact) value = table.at(value);
  result.wide = kept_if_wide(std::move(exact));
  return result;
}

Value moved(const Value& x, const std::function<Expr(const Expr&)>& move) {
  return moved(std::span(&x, 1), [&](std::span<const Expr> parts) { return move(parts[0]); });
}

Value reshaped(const Value& x, const Shape& shape) {
  Value result(build::reshape(x.floats(), shape), x.type);
  result.wide = x.wide;
  return result;
}

}  // namespace cnnscope::onnx
