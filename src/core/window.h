#pragma once

#include <cstdint>
#include <vector>

#include "cnnscope/tensor.h"
#include "core/box.h"

namespace cnnscope {

/// How a convolution's or a pooling's window slides along one spatial axis.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  /// Negative padding crops; for a transposed convolution, it lengthens the output.
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
  /// Keeps a last window that hangs over the end, unless it starts in the end padding.
  bool ceil = false;

  /// Throws unless the numbers are positive where they must be, and within the limits.
  void check() const;
  /// The distance from the first tap to the last, both included.
  int64_t span() const { return (size - 1) * dilation + 1; }
  /// The input position of an output position's first tap.
  int64_t start(int64_t position) const { return position * stride - pad_begin; }
  /// Throws if the window does not fit.
  int64_t output_extent(int64_t input) const;
  /// The extent that the adjoint produces.
  int64_t transposed_extent(int64_t input) const;
  /// Pads so that the output has ceil(input / stride) positions. An odd pixel goes at the end,
  /// unless `odd_first`.
  void pad_same(int64_t input, bool odd_first = false);

  /// The input positions under the windows of these outputs.
  Interval reads(Interval outputs) const;
  /// The outputs whose windows cover any of these input positions.
  Interval covering(Interval inputs) const;
};

/// One entry for each spatial axis of an array shaped (batch, spatial..., channels).
using Window = std::vector<WindowAxis>;

/// `input` with each spatial extent replaced by the window's output, or its adjoint's.
Shape windowed_shape(const Window& window, const Shape& input, bool transposed = false);
/// `box` with each spatial interval replaced by what the window, or its adjoint, reads for it.
Box windowed_reads(const Window& window, Box box, bool transposed = false);
/// The same window, with the end padding that makes its adjoint map `small` to exactly `large`.
Window fitted_between(Window window, const Shape& large, const Shape& small);

}  // namespace cnnscope
