#pragma once

#include "kernels/convolution.h"

// Direct convolution that passes over the zeros in its input. A rectifier leaves half of a layer or
// more at zero, and the same part of its gradient. The other terms are added in the usual order, so
// the result is the same to the bit, and the choice can follow the data.
namespace cnnscope::kernels {

/// Whether the shape suits, and a sample of the input has enough zeros.
bool sparse_pays(const Convolution& convolution, const float* input);

/// Takes the weights of pack_panels. Returns false if one is not finite: zero times that is NaN,
/// so the convolution must then be done again in full.
bool convolve_sparse(const Convolution& convolution, const float* input, const float* panels,
                     Epilogue epilogue);

}  // namespace cnnscope::kernels
