#pragma once

#include <set>
#include <string>
#include <vector>

#include "cnnscope/diff.h"
#include "features/diff/pairing.h"

namespace cnnscope::diffing {

/// Fills in everything that follows from the pairs. `diff` comes with its tolerance and its
/// parties' names. With `swapped`, the pairing's first side is the diff's B.
void report(const Pairing& pairing, const std::vector<ConvolutionMatch>& convolutions, bool swapped,
            Diff& diff);
/// Keeps the values of the pair that is drawn. `drawn` names it, if the user chose one.
void keep_drawn_pair(const Pairing& pairing, bool swapped, const std::string& drawn, Diff& diff);
/// The first side's layer for each of a diff's pairs.
std::vector<int> paired_layers(const Pairing& pairing);
/// The layers that lead to `layer`, in order, back to those that pass `stops`, which are left out.
std::set<int> ancestors_of(const Trace& trace, int layer, const std::function<bool(int)>& stops);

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
