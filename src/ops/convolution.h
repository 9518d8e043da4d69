#pragma once

#include "core/window.h"
#include "ops/convolution_method.h"
#include "ops/primitive.h"

namespace cnnscope::prim {

/// A convolution over 0 to 3 spatial axes, or its adjoint. With none it is a dense layer on the
/// last axis. The inputs are the array and the kernel.
class Convolution final : public Primitive {
 public:
  struct Parameters {
    Window window;
    int64_t groups = 1;
    bool transposed = false;
    /// The kernel is read where it lies: axis i of (spatial..., in / groups, out) is its axis
    /// kernel_order[i]. The adjoint has the same kernel, so it maps `out` channels to `in`.
    Axes kernel_order;
    /// Overrides the cost model wherever this method applies, for tests and benchmarks.
    std::optional<ConvolutionMethod> method = {};
  };

  explicit Convolution(Parameters parameters) : p_(std::move(parameters)) {}
  CNNSCOPE_PRIMITIVE("convolution");
  CNNSCOPE_STRIPS;
  int64_t multiply_adds(const Site& site) const override;
  bool packs(int input) const override { return input == 1; }
  bool takes_epilogue() const override { return true; }
  const Parameters& parameters() const { return p_; }

 private:
  Parameters p_;
};

/// (batch..., m, k) times (batch..., k, n), with equal batch axes.
class MatMul final : public Primitive {
 public:
  CNNSCOPE_PRIMITIVE("matmul");
  int64_t multiply_adds(const Site& site) const override;
};

}  // namespace cnnscope::prim
