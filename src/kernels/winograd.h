#pragma once

#include "kernels/convolution.h"

// Winograd's convolution F(m x m, 3 x 3), for m of 2 or 4. A tile of m x m outputs takes (m + 2)^2
// multiplications for each pair of channels in place of 9 m^2, and the weights grow by as much.
namespace cnnscope::kernels {

/// One group, and 3 x 3 taps of any dilation at stride 1 on the last two axes. Taps along the
/// first axis count as further input channels.
bool winograd_applies(const Convolution& convolution);

/// How many tiles of m x m cover the output.
int64_t winograd_tiles(const Grid& grid, int m);

Tensor pack_winograd(const Convolution& convolution, const WeightView& weights, int m);

/// Where `packed` is null, weights are transformed a part at a time as they are needed.
/// Returns false if a result is not finite. The transforms spread such a value over its whole tile,
/// so the convolution must then be done again directly.
bool convolve_winograd(const Convolution& convolution, int m, const float* input,
                       const WeightView& weights, const float* packed, Epilogue epilogue);

}  // namespace cnnscope::kernels
