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

}  // namespace cnnscope::diffing
