#pragma once

#include <optional>
#include <string>
#include <vector>

#include "features/diff/convolutions.h"

namespace cnnscope::diffing {

/// How two matched convolutions differ in their windows and kernels. `name` is their layer's.
std::vector<std::string> convolution_clues(const Graph& a, const Graph& b,
                                           const ConvolutionMatch& match, const std::string& name);
/// Kernels with a smaller misfit differ only by float32's rounding.
inline constexpr double kSameKernel = 1e-5;
struct RoundedKernel {
  /// The share of A's weights that is left when each of B's filters is scaled to fit.
  double misfit;
  /// How many different weights the median filter has.
  int64_t levels;
};
/// Nothing unless B's weights are A's, rounded or clipped.
std::optional<RoundedKernel> rounding_of(const KernelWeights& a, const KernelWeights& b);
/// What the pattern of the difference between two arrays of one shape, channels last, suggests.
std::vector<std::string> value_clues(const Tensor& a, const Tensor& b);

}  // namespace cnnscope::diffing
