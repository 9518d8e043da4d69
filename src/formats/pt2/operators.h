#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "formats/pt2/call.h"

namespace cnnscope::pt2 {

/// A node's outputs, in order. Those that nothing reads may be left off the end.
struct Results : std::vector<Value> {
  using vector::vector;
  Results(Value value) { push_back(std::move(value)); }
  Results(Expr expr) { emplace_back(std::move(expr)); }
};

/// Whether a result shares the memory of "self", so that writing to one changes the other.
enum class Memory {
  fresh,
  view,
  /// A view where the strides allow one.
  reshaped,
  /// The same values, perhaps of another type: the same memory if the type and the order stay.
  converted,
  /// The same values, in fresh memory.
  copied,
};

/// One row of the table of operators. The function tells overloads apart by their arguments.
struct Operator {
  /// Separated by spaces.
  std::string_view names;
  Results (*lower)(Call& call);
  Memory memory = Memory::fresh;
};

// Each family keeps its rows at the end of its own file.
std::span<const Operator> activation_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> constant_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> matrix_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resizing_operators();
std::span<const Operator> view_operators();
std::span<const Operator> window_operators();

/// The row for a node. That of an unknown operator throws Unsupported when it is used.
Operator operator_for(const Node& node);

// What one family lends to another.

template <UnaryOp op>
Results plain(Call& call) {
  return build::unary(call.self(), {op});
}

inline constexpr std::string_view kDropsNothing =
    "drops values at random, and here drops none. Export the model after eval()";

/// 1 where x is not zero.
inline Expr truth(const Expr& x) { return 1 - is_zero(x); }
/// An argument's values, as the type of the node's result would hold them.
Expr converted(Call& call, std::string_view name);
/// `count` positions along an axis, as a view.
Value part_of(const Expr& x, int axis, int64_t start, int64_t count, int64_t step = 1);
/// The views that `slice` and `select` give.
Value sliced(Call& call);
Value selected(Call& call);
/// The number in a name such as "max_pool2d".
int spatial_rank(const Call& call);

}  // namespace cnnscope::pt2
