#pragma once

#include "kernels/convolution.h"

namespace cnnscope::kernels {

/// A convolution with one tap and one group, straight from unpacked weights, of which either the
/// inputs or the outputs are contiguous. With few rows, packing would cost more than the product.
void multiply_unpacked(const Convolution& convolution, const float* input,
                       const WeightView& weights, Epilogue epilogue);

}  // namespace cnnscope::kernels
