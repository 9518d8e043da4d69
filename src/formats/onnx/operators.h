#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "formats/common_layers.h"
#include "formats/onnx/call.h"

namespace cnnscope::onnx {

/// A node's outputs, in order.
struct Results : std::vector<Value> {
  using vector::vector;
  Results(std::vector<Value> values) : vector(std::move(values)) {}
  Results(Value value) { push_back(std::move(value)); }
  Results(Expr expr) { emplace_back(std::move(expr)); }
};

/// One row of the table of operators.
struct Operator {
  std::string_view name;
  Results (*lower)(Call& call);
  /// Those that `lower` understands, separated by spaces. A node with any other is skipped.
  std::string_view attributes = {};
};

// Each family keeps its rows at the end of its own file.
std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> attention_operators();
std::span<const Operator> constant_operators();
std::span<const Operator> fused_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> matrix_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> quantization_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resizing_operators();
std::span<const Operator> runtime_quantization_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> window_operators();

/// The row for a node. Throws Unsupported for an unknown operator or attribute.
const Operator& operator_for(const NodeProto& node);

// What one family lends to another.

/// One of ONNX's own operators, on other inputs, with `attributes` before the call's own.
Results lowered_as(std::string_view type, Call& call, const std::vector<Value>& inputs,
                   Attributes attributes = {}, std::optional<int64_t> opset = {});
/// Stored integers at input `i` count as a weight, under the values that they stand for.
Expr counted_as_weight(Call& call, size_t i, Expr values, WeightRole role);
Results dynamic_quantize_lstm(Call& call);
/// ONNX Runtime's attention, given its queries, keys and values side by side.
Expr packed_attention(Call& call, const Expr& packed, const Value& bias);

template <UnaryOp op>
Results plain(Call& call) {
  return build::unary(call.input(0), {op});
}

/// The attributes of an element-wise activation, in the order in which other operators list them.
std::vector<std::string_view> activation_parameters(std::string_view name);
/// Applies the activation that an attribute names. Parameters that are left out take its defaults.
Expr activated(const Expr& x, std::string_view name, const Floats& parameters);

inline constexpr std::string_view kConvAttributes =
    "auto_pad dilations group kernel_shape pads strides";
/// Conv's attributes applied to operands in ONNX's layout.
Expr convolved(const Call& call, const Expr& x, const Expr& kernel);

/// An element-wise operation by the rules of the operands' type: exact for shape arithmetic.
Value combined(BinaryOp op, const Value& x, const Value& y);
/// Brings an integer of 16 bits or fewer back into its type's range, as overflow does.
Value wrapped(const Value& x);

}  // namespace cnnscope::onnx
