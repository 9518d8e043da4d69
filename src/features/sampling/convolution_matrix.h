#pragma once

#include <cstdint>
#include <vector>

#include "cnnscope/ops.h"
#include "core/window.h"
#include "features/sampling/ops_windows.h"

namespace cnnscope {

/// The shapes of one convolution, apart from any values.
struct ConvolutionShape {
  /// Throws if they do not fit each other.
  ConvolutionShape(Shape input_shape, Shape kernel_shape, Window sliding, int64_t group_count);
  ConvolutionShape(const Shape& x, const Shape& weights, const ops::ConvOptions& options)
      : ConvolutionShape(x, weights, ops::conv_window(x, weights, options), options.groups) {}

  /// A kernel position, and the input position under it. Both count whole pixels, row-major.
  struct TapPosition {
    int64_t tap;
    int64_t position;
  };
  /// What one output pixel reads, in rising order, with the padding left out.
  void find_taps(int64_t output_position, std::vector<TapPosition>& taps_read) const;

  int64_t positions() const;
  int64_t taps() const;
  /// Channels in one group.
  int64_t inputs() const { return kernel.end()[-2]; }
  int64_t outputs() const { return kernel.back() / groups; }
  /// The terms in one output's sum.
  int64_t depth() const { return taps() * inputs(); }

  Shape input;
  Shape kernel;
  Window window;
  int64_t groups;
  Shape output;
};

/// Zeros in the kernel are left out.
ops::SparseMatrix convolution_matrix(const ConvolutionShape& shape, const Tensor& kernel);

}  // namespace cnnscope
