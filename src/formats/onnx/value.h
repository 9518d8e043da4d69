#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "formats/onnx/stored_tensor.h"
#include "graph/build.h"

namespace cnnscope::onnx {

using build::Expr;

/// A sound node that cannot be computed. Where an Error fails the model, this skips one layer.
/// Its message continues "layer 'name' (Operator) ...".
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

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
/// A constant whose values, in row-major order, are `at(0)`, `at(1)`... once they are needed.
Expr tabulated(Graph& graph, const Shape& shape, std::function<float(int64_t)> at);
Expr filled(Graph& graph, const Shape& shape, float value);
/// 0, 1, ... count - 1.
Expr counting(Graph& graph, int64_t count);
/// Each value's position along one axis of `x`, shaped to broadcast against it.
Expr positions_along(const Expr& x, int axis);

/// Applies `move`, which only picks and places values, keeping wide integers exact.
Value moved(std::span<const Value> parts, const std::function<Expr(std::span<const Expr>)>& move);
Value moved(const Value& x, const std::function<Expr(const Expr&)>& move);
Value reshaped(const Value& x, const Shape& shape);

}  // namespace cnnscope::onnx
