#pragma once

#include <string>
#include <vector>

#include "cnnscope/diff.h"
#include "features/diff/pairing.h"

namespace cnnscope::diffing {

/// Fills in everything that follows from the pairs. `diff` comes with its tolerance and its
/// parties' names. With `swapped`, the pairing's first side is the diff's B. `drawn` names the
/// layer whose values are kept, if the user chose one.
void report(const Pairing& pairing, const std::vector<ConvolutionMatch>& convolutions, bool swapped,
            const std::string& drawn, Diff& diff);

/// How two matched convolutions differ in their windows and kernels. `name` is their layer's.
std::vector<std::string> convolution_clues(const Graph& a, const Graph& b,
                                           const ConvolutionMatch& match, const std::string& name);
/// What the pattern of the difference between two arrays of one shape, channels last, suggests.
std::vector<std::string> value_clues(const Tensor& a, const Tensor& b);

}  // namespace cnnscope::diffing
