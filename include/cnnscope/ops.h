#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "cnnscope/tensor.h"

// Ways to shrink and grow a feature map, on the kernels that run models. Arrays are (batch,
// spatial..., channels) with 1 to 3 spatial axes, and kernels are laid out as in Keras. Where a
// Shape has a number for each spatial axis, one number stands for all. `threads` is by default the
// cores that the process may use. Arguments that do not fit throw Error.
namespace cnnscope::ops {

/// Zeros around the input: a rule's name, or amounts for each spatial axis.
struct Padding {
  enum class Rule {
    valid,   // none
    same,    // leaves ceil(input / stride) positions; an odd pixel goes at the end
    causal,  // a window less one, before the input
    full,    // a window less one, on both sides
    amounts,
  };

  Padding() = default;
  Padding(std::string_view name);
  Padding(const char* name) : Padding(std::string_view(name)) {}
  Padding(Shape amounts_before, Shape amounts_after);

  Rule rule = Rule::valid;
  Shape before;
  Shape after;
};

struct ConvOptions {
  Shape strides = {1};
  Padding padding = {};
  /// The distance between a kernel's taps. Above 1, the convolution is dilated (atrous).
  Shape dilation = {1};
  int64_t groups = 1;
  int threads = 0;
};

struct PoolOptions {
  Shape size = {2};
  /// The size, if empty.
  Shape strides = {};
  Padding padding = {};
  Shape dilation = {1};
  /// Keeps a last window that hangs over the end.
  bool ceil = false;
  /// Averages count the padding's zeros, as PyTorch's do and Keras's do not.
  bool count_padding = false;
  int threads = 0;
};

// Down. A bias has one value for each output channel, and may be left empty.

/// The kernel is (spatial..., in / groups, out). As in every framework, it is not flipped.
Tensor conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options = {},
            const Tensor& bias = {});
/// Filters each channel alone. The kernel is (spatial..., in, multiplier).
Tensor depthwise_conv(const Tensor& x, const Tensor& kernel, const ConvOptions& options = {},
                      const Tensor& bias = {});
/// Mixes the channels at each position. The kernel is (in, out) or (1..., in, out).
Tensor pointwise_conv(const Tensor& x, const Tensor& kernel, const Tensor& bias = {},
                      int threads = 0);
/// A depthwise convolution, then a pointwise one.
Tensor separable_conv(const Tensor& x, const Tensor& depthwise, const Tensor& pointwise,
                      const ConvOptions& options = {}, const Tensor& bias = {});

Tensor max_pool(const Tensor& x, const PoolOptions& options = {});
struct Pooled {
  Tensor values;
  /// Where each window's first maximum was: int32, row-major over the spatial axes, as in PyTorch.
  Tensor switches;
};
Pooled max_pool_with_switches(const Tensor& x, const PoolOptions& options = {});
Tensor average_pool(const Tensor& x, const PoolOptions& options = {});

/// Which part of a channel's number says where in a block its values go.
enum class ShuffleOrder { tensorflow, pytorch };
/// Moves each block of positions into channels. It is pixel_shuffle's inverse and its adjoint.
Tensor pixel_unshuffle(const Tensor& x, const Shape& size,
                       ShuffleOrder order = ShuffleOrder::tensorflow, int threads = 0);

// Up. An `output_shape` is the whole shape or its spatial extents. Several shapes shrink to the
// same one, so it says which to go back to.

struct UpsampleOptions {
  /// One factor for each of `axes`, or one for all.
  Shape size = {2};
  /// The spatial axes, if empty. They may count from the end.
  Shape axes = {};
  /// nearest, bilinear, bicubic, area, lanczos3, lanczos5, gaussian or mitchellcubic.
  std::string interpolation = "nearest";
  int threads = 0;
};
Tensor upsample(const Tensor& x, const UpsampleOptions& options = {});
/// Maps an array of upsample's output shape back to its input shape.
Tensor upsample_adjoint(const Tensor& y, const UpsampleOptions& options = {});

/// Fills each window with its value.
Tensor nearest_unpool(const Tensor& x, const Shape& size = {2}, int threads = 0);
/// Puts each value at its window's first position, and zeros elsewhere.
Tensor bed_of_nails_unpool(const Tensor& x, const Shape& size = {2}, int threads = 0);
/// Puts each value where its switch says, and zeros elsewhere. The options are the pooling's.
Tensor max_unpool(const Tensor& x, const Tensor& switches, const PoolOptions& options = {},
                  const Shape& output_shape = {});
/// Shares each value out over its window.
Tensor average_pool_adjoint(const Tensor& y, const PoolOptions& options = {},
                            const Shape& output_shape = {});

/// At most one of these may be given. With neither, the size is the one that Keras gives.
struct TransposedSize {
  /// Makes the result the exact adjoint of `conv` on an input of this shape.
  Shape output_shape = {};
  /// Extra positions at the end of each spatial axis.
  Shape output_padding = {};
};
/// The adjoint of `conv`, with the same kernel, which is thus (spatial..., out / groups, in).
Tensor conv_transpose(const Tensor& x, const Tensor& kernel, const ConvOptions& options = {},
                      const TransposedSize& size = {}, const Tensor& bias = {});
/// Moves channels out into blocks of `size` positions.
Tensor pixel_shuffle(const Tensor& x, const Shape& size,
                     ShuffleOrder order = ShuffleOrder::tensorflow, int threads = 0);

// True deconvolution. In conv(x, kernel) = y, any two give the third.

/// Compressed sparse rows: row i is entries starts[i] to starts[i + 1] of `indices` and `values`.
struct SparseMatrix {
  int64_t rows = 0;
  int64_t columns = 0;
  /// Both are int32.
  Tensor starts;
  Tensor indices;
  Tensor values;
};
/// The matrix that takes an input's values, in row-major order, to the output's.
SparseMatrix conv_matrix(const Tensor& kernel, const Shape& input_shape,
                         const ConvOptions& options = {});

struct SolveOptions {
  /// Minimises |conv(x) - y|^2 + regularization |x|^2, which keeps noise from being amplified.
  double regularization = 0;
  /// Iterations stop at this relative residual, or where no direction lowers it further.
  double tolerance = 1e-7;
  int max_iterations = 2000;
};

struct Solution {
  /// The least-squares answer; where there are many, the one of least norm.
  Tensor x;
  /// |conv(x) - y| / |y|. A small residual alone does not make x right.
  double residual = 0;
  /// The solver finished, rather than ran out of iterations.
  bool converged = false;
  /// Other answers fit as well: the shapes lose information, or else a trial showed that the known
  /// operand does, at float32's precision.
  bool undetermined = false;
  /// An estimate of x's largest error over its peak, from a trial with a known answer. Infinite
  /// where none was made: with regularisation, or if the shapes leave x undetermined.
  double error = std::numeric_limits<double>::infinity();
  /// x is the one answer: converged, determined, and with `error` at most 1e-4.
  bool exact = false;
  /// "direct", "iterative" or "preconditioned".
  std::string method;
  int iterations = 0;
};
/// Recovers the input from the output and the kernel. Subtract any bias from y first.
Solution deconvolve(const Tensor& y, const Tensor& kernel, const Shape& input_shape,
                    const ConvOptions& options = {}, const SolveOptions& solve = {});
/// Recovers the kernel, of spatial extents `size`, from the input and the output.
Solution estimate_kernel(const Tensor& x, const Tensor& y, const Shape& size,
                         const ConvOptions& options = {}, double regularization = 0);

}  // namespace cnnscope::ops
