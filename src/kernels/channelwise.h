#pragma once

#include <array>
#include <cstdint>

#include "kernels/convolution.h"

// Windows that keep channels apart.
namespace cnnscope::kernels {

/// Whether each group has one input and one output, or as many of each as fit a vector evenly.
bool depthwise_applies(const Convolution& convolution);

/// A row of all output channels for each term.
Tensor pack_depthwise(const Convolution& convolution, const WeightView& weights);

void convolve_depthwise(const Convolution& convolution, const float* input, const float* packed,
                        Epilogue epilogue);

/// Padding never wins, and NaN always does.
void max_pool(const Grid& grid, int64_t channels, const float* input, Epilogue epilogue);

/// What a step along the batch, each of the grid's axes and the channels adds to a switch.
using SwitchNumbering = std::array<int64_t, 5>;

/// The number of the input position that holds each window's first maximum. `maxima` may be null.
void max_pool_switches(const Grid& grid, int64_t channels, const float* input,
                       const SwitchNumbering& numbering, int32_t* switches, float* maxima);

}  // namespace cnnscope::kernels
