#pragma once

#include "kernels/functions.h"
#include "ops/primitive.h"

namespace cnnscope::prim {

/// Reduced axes stay, with extent 1.
class Reduce final : public Primitive {
 public:
  Reduce(ReduceOp op, Axes axes);
  CNNSCOPE_PRIMITIVE("reduce");
  ReduceOp op() const { return op_; }

 private:
  ReduceOp op_;
  Axes axes_;
};

float result_of_nothing(ReduceOp op);

/// Along the last axis.
class Softmax final : public Primitive {
 public:
  explicit Softmax(bool logarithm) : logarithm_(logarithm) {}
  CNNSCOPE_PRIMITIVE("softmax");
  bool is_logarithmic() const { return logarithm_; }

 private:
  bool logarithm_;
};

/// (x - mean) / sqrt(variance + epsilon), along the last axis.
class Standardize final : public Primitive {
 public:
  explicit Standardize(float epsilon) : epsilon_(epsilon) {}
  CNNSCOPE_PRIMITIVE("standardize");
  CNNSCOPE_STRIPS;
  bool takes_epilogue() const override { return true; }

 private:
  float epsilon_;
};

/// The adjoint of broadcasting: sums `gradient`, in the output's shape, down to one input's.
ValueId summed_to_input(Backward& backward, ValueId gradient, int input);

}  // namespace cnnscope::prim
