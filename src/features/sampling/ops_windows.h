#pragma once

#include "cnnscope/ops.h"
#include "core/window.h"

// Turns the public operators' options into windows.
namespace cnnscope::ops {

/// Throws unless the shape is (batch, spatial..., channels), with 1 to 3 spatial axes.
int spatial_rank(const Shape& shape);
/// `count` numbers, of which one alone stands for all. Each must be at least `least`.
Shape per_axis(const Shape& numbers, int count, std::string_view name, int64_t least = 1);

/// The window over an input of this shape.
Window conv_window(const Shape& input, const Shape& kernel, const ConvOptions& options);
Window pool_window(const Shape& input, const PoolOptions& options);
/// The window whose adjoint takes an input of this shape.
Window transposed_window(const Shape& input, const Shape& kernel, const ConvOptions& options,
                         const TransposedSize& size);

/// A pooling's window, and the shape that it pooled.
struct Growth {
  Window window;
  Shape output;
};
Growth unpooling_growth(const Shape& input, const PoolOptions& options, const Shape& output_shape);

}  // namespace cnnscope::ops
