#pragma once

#include <span>
#include <string_view>

#include "formats/tflite/call.h"

namespace cnnscope::tflite {

/// One row of the table of operators.
struct Operator {
  std::string_view name;
  Results (*lower)(Call& call);
  /// Its results are some of its inputs' codes, so they need no quantiser.
  bool only_moves = false;
};
inline constexpr bool kMoves = true;

// Each family keeps its rows at the end of its own file.
std::span<const Operator> arithmetic_operators();
std::span<const Operator> control_operators();
std::span<const Operator> detection_operators();
std::span<const Operator> mediapipe_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> window_operators();

/// Throws Unsupported for an unknown operator.
const Operator& operator_for(std::string_view type);

/// Strides, sizes and dilations are in `window`. This checks them and adds the padding.
Window padded_window(Window window, bool same, const Shape& input);

}  // namespace cnnscope::tflite
