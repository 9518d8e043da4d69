#pragma once

#include "kernels/convolution.h"

// Depthwise convolution for the usual kernels. Neighbouring windows share most of their inputs, so
// each input is loaded once and stays in a register for all the taps that use it.
namespace cnnscope::kernels {

/// Whether a depthwise convolution has 3, 5 or 7 adjacent taps along a line, at stride 1 or 2.
bool sliding_applies(const Convolution& convolution);

/// Takes the weights of pack_depthwise.
void convolve_sliding(const Convolution& convolution, const float* input, const float* packed,
                      Epilogue epilogue);

}  // namespace cnnscope::kernels
