#pragma once

#include <optional>

#include "kernels/convolution.h"
#include "ops/primitive.h"

namespace cnnscope::prim {

enum class ConvolutionMethod { direct, depthwise, unpacked, narrow, winograd2, winograd4 };

/// A convolution with its weights packed for one method.
class PreparedConvolution {
 public:
  /// `owner` holds the weights. For repeated use it also keeps their packed form for other plans.
  /// Unless `method` is given and applies, a cost model picks the quickest, whatever the thread
  /// count.
  PreparedConvolution(kernels::Convolution convolution, kernels::WeightView weights,
                      ConstantPtr owner, Usage usage, std::optional<ConvolutionMethod> method = {});
  void run(const float* input, kernels::Epilogue epilogue) const;
  /// For weights that are computed, so that it was prepared with their layout and no data.
  void run_with(const float* weights, const float* input, kernels::Epilogue epilogue) const;
  /// Computes a part of its grid. Winograd's method cannot, as a value depends on its tile.
  void run_part(kernels::Grid part, const float* input, kernels::Epilogue epilogue) const;
  bool has_parts() const;
  const kernels::Convolution& convolution() const { return convolution_; }

 private:
  Tensor pack(const kernels::WeightView& weights) const;
  Tensor pack_for_one_run(const kernels::WeightView& weights) const;
  void run(const kernels::Convolution& c, const float* input, const kernels::WeightView& weights,
           const float* packed, kernels::Epilogue epilogue) const;

  kernels::Convolution convolution_;
  kernels::WeightView weights_;
  ConstantPtr owner_;
  ConvolutionMethod method_;
  Tensor packed_;
};

}  // namespace cnnscope::prim
