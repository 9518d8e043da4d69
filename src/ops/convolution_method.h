#pragma once

#include "kernels/convolution.h"
#include "ops/primitive.h"

namespace cnnscope::prim {

/// A convolution with its method chosen and its weights packed for that method.
class PreparedConvolution {
 public:
  /// `owner` holds the weights. For repeated use it also keeps their packed form for other plans.
  PreparedConvolution(kernels::Convolution convolution, kernels::WeightView weights,
                      ConstantPtr owner, Usage usage);
  void run(const float* input, kernels::Epilogue epilogue) const;

 private:
  enum class Method { direct, depthwise, unpacked };

  Method choose() const;
  Tensor pack() const;

  kernels::Convolution convolution_;
  kernels::WeightView weights_;
  ConstantPtr owner_;
  Method method_;
  Tensor packed_;
};

}  // namespace cnnscope::prim
