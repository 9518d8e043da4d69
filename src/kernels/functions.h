#pragma once

namespace cnnscope {

/// Functions of one value. `a` and `b` are the parameters in UnaryFunction.
enum class UnaryOp {
  clamp,         // to [a, b]; ReLU is [0, infinity]
  leaky_relu,    // x > 0 ? x : a x
  elu,           // b (x > 0 ? x : a (exp(x) - 1)); SELU has b other than 1
  hard_sigmoid,  // clamp(a x + b, 0, 1)
  hard_swish,    // x clamp(x / 6 + 1 / 2, 0, 1)
  sigmoid,
  swish,  // x sigmoid(x)
  gelu,
  gelu_tanh,  // GELU's tanh approximation
  mish,
  softplus,
  tanh,
  erf,
  erfc,
  exp,
  log,
  sqrt,
  abs,
  sign,
  floor,
  ceil,
  round,       // halves go to the even neighbour
  round_away,  // halves go away from zero
  truncate,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  asinh,
  acosh,
  atanh,
};

struct UnaryFunction {
  UnaryOp op = UnaryOp::clamp;
  float a = 0;
  float b = 1;
  /// Gives the function's slope at x in place of its value.
  bool derivative = false;
};

/// Functions of two values. Comparisons give 1 or 0.
enum class BinaryOp {
  add,
  subtract,
  multiply,
  divide,
  maximum,
  minimum,
  power,
  atan2,  // the angle of the point whose height is x
  equal,
  less,
  less_equal,
  prelu,        // x > 0 ? x : x y
  keep_if,      // y != 0 ? x : 0, even where x is not finite
  keep_unless,  // y == 0 ? x : 0
};

enum class ReduceOp { sum, mean, maximum, minimum, product, argmax, argmin };

}  // namespace cnnscope
