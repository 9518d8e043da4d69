#pragma once

#include <optional>

#include "graph/build.h"

// What Keras's sampling layers and the public operators are both built from.
namespace cnnscope::build {

/// The kernel is (spatial..., in, multiplier).
Expr depthwise_convolution(const Expr& x, const Expr& kernel, Window window);

/// The extent that Keras gives a transposed convolution, under `same` or `valid` padding.
int64_t usual_transposed_extent(const WindowAxis& axis, int64_t input, bool same,
                                std::optional<int64_t> output_padding = {});
/// Pads so that the adjoint produces `output` positions, cutting both ends if `centred`.
void pad_transposed(WindowAxis& axis, int64_t input, int64_t output, bool centred);

/// Makes one axis `factor` times as long.
AxisMap upsample_map(int axis, int64_t extent, int64_t factor, const ResizeMethod& method);
/// With one factor for each spatial axis. By default it repeats each value.
Expr upsample(const Expr& x, const Shape& factors, const ResizeMethod& method = {Filter::nearest});
/// Each value at the first position of its block, and zeros elsewhere.
Expr bed_of_nails(const Expr& x, const Shape& factors);

}  // namespace cnnscope::build
