#pragma once

#include <optional>

#include "graph/build.h"

// A quantiser is a few element-wise nodes, so that it is fused like any others. Its rounding is
// marked, which tells it from a model's own arithmetic and lets gradients pass straight through.
namespace cnnscope {

/// Integers that stand for (integer - zero) * scale.
struct IntegerCodes {
  float scale = 1;
  float zero = 0;

  float decoded(float code) const { return (code - zero) * scale; }
  bool operator==(const IntegerCodes&) const = default;
};

/// clamp(round(source / scale) + zero, lowest, highest).
struct Quantizer {
  ValueId source = -1;
  float lowest = 0;
  float highest = 0;
  /// Absent where the scale or the zero varies, by channel or with the input.
  std::optional<IntegerCodes> codes = {};
  /// Its range starts at zero and its source is a sum, so it does the work of a ReLU, which
  /// exporters then drop. Pixels and pooled maps get such a range too, with nothing to lose.
  bool rectifies = false;
};

/// The quantiser whose integers this node holds, if there is one.
std::optional<Quantizer> quantizer_at(const Graph& graph, ValueId id);
/// Whether the node is a quantised model's rounding, which leaves its values about the same.
bool is_quantization_rounding(const Node& node);
/// An addition or a convolution.
bool is_sum(const Node& node);
/// Where the node holds a value that was quantised and turned back into real numbers: that value.
std::optional<ValueId> rounded_source(const Graph& graph, ValueId id);

namespace build {

/// Rounds with a gradient of 1.
Expr round_straight_through(const Expr& x, UnaryOp rounding = UnaryOp::round);
/// Rounds towards zero, with a gradient of 1. A value just short of a whole number counts as it.
Expr truncate_straight_through(const Expr& x);
/// The same values, with no gradient.
Expr stop_gradient(const Expr& x);
Expr quantize(const Expr& x, const Expr& scale, const std::optional<Expr>& zero, float lowest,
              float highest, UnaryOp rounding = UnaryOp::round);

}  // namespace build
}  // namespace cnnscope
