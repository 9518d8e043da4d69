#pragma once

#include "kernels/functions.h"
#include "ops/primitive.h"

namespace cnnscope::prim {

/// A function's gradient. Quantisation's true one is 0, which would explain nothing.
enum class Slope { own, one, zero };

class Unary final : public Primitive {
 public:
  explicit Unary(UnaryFunction function, Slope slope = Slope::own)
      : function_(function), slope_(slope) {}
  CNNSCOPE_PRIMITIVE("unary");
  std::optional<Fusion> fusion(const Site& site, int input) const override;
  const UnaryFunction& function() const { return function_; }
  Slope slope() const { return slope_; }

 private:
  UnaryFunction function_;
  Slope slope_;
};

/// Broadcasts as NumPy does.
class Binary final : public Primitive {
 public:
  explicit Binary(BinaryOp op) : op_(op) {}
  CNNSCOPE_PRIMITIVE("binary");
  std::optional<Fusion> fusion(const Site& site, int input) const override;
  BinaryOp op() const { return op_; }

 private:
  BinaryOp op_;
};

/// Keeps its first input where the second is strictly between two bounds, and is 0 elsewhere:
/// the gradient of a ReLU.
class Gate final : public Primitive {
 public:
  Gate(float low, float high) : low_(low), high_(high) {}
  CNNSCOPE_PRIMITIVE("gate");
  bool takes_epilogue() const override { return true; }
  std::optional<Fusion> fusion(const Site& site, int input) const override;

 private:
  float low_;
  float high_;
};

/// Between floats and switches.
class Cast final : public Primitive {
 public:
  explicit Cast(DType to) : to_(to) {}
  CNNSCOPE_PRIMITIVE("cast");
  DType output_type() const override { return to_; }
  DType input_type(int /*input*/) const override {
    return to_ == DType::float32 ? DType::int32 : DType::float32;
  }

 private:
  DType to_;
};

}  // namespace cnnscope::prim
