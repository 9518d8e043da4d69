#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "formats/expressions.h"
#include "formats/layer_list.h"
#include "formats/onnx/stored_tensor.h"

namespace cnnscope::onnx {

/// What a name in an ONNX graph stands for.
struct Value {
  Value() = default;
  /// An operator's result whose type is undefined takes that of the first input.
  Value(Expr expr, ElementType type = ElementType::undefined) : expr(std::move(expr)), type(type) {}

  /// Has no graph for a sequence, or for a stored tensor that cannot be read.
  Expr expr;
  ElementType type = ElementType::undefined;
  /// The exact values of a small integer constant, where float32 would round some of them.
  std::shared_ptr<const Integers> wide;
  /// For MaxPool's indices and the integers made from them: the pooled array's size.
  int64_t switch_range = 0;
  std::shared_ptr<const std::vector<Value>> sequence;
  /// A stored tensor's name.
  std::string_view stored_name;
  /// The weights that a constant is computed from.
  std::vector<Weight> weights;

  /// An array that depends on the model's inputs.
  bool is_data() const { return expr.graph != nullptr && !expr.is_constant(); }
  bool is_integer() const { return traits_of(type).integer; }
  /// A small integer constant: arithmetic on these is done exactly.
  bool is_shape_like() const;
  /// As float32. Refuses pooling indices that this would round.
  Expr floats() const;
  /// The values of a constant, which must not depend on the model's inputs.
  Tensor known() const;
  /// The same as whole numbers. Refuses any that have been rounded.
  Integers integers() const;
};

Value stored_value(Graph& graph, const StoredTensor& tensor);
Value integer_value(Graph& graph, Shape shape, Integers values,
                    ElementType type = ElementType::int64);

/// Applies `move`, which only picks and places values, keeping wide integers exact.
Value moved(std::span<const Value> parts, const std::function<Expr(std::span<const Expr>)>& move);
Value moved(const Value& x, const std::function<Expr(const Expr&)>& move);
Value reshaped(const Value& x, const Shape& shape);

}  // namespace cnnscope::onnx
