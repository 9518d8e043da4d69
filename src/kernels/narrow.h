#pragma once

#include "kernels/convolution.h"

// Convolutions of one group to a few channels, such as a mask or the gradient of a picture. Those
// would fill only a few lanes of a panel, so here the vectors run along the inputs instead.
namespace cnnscope::kernels {

/// One row of all its terms for each output.
Tensor pack_narrow(const Convolution& convolution, const WeightView& weights);

void convolve_narrow(const Convolution& convolution, const float* input, const float* packed,
                     Epilogue epilogue);

/// The most output channels that these take.
inline constexpr int64_t kMostNarrowOutputs = 16;

}  // namespace cnnscope::kernels
