#pragma once

#include <string>

#include "cnnscope/diff.h"

// The wording that a diff's table and figure share.

namespace cnnscope {

/// "3.1e-07", or why there is no such number.
std::string error_label(const Discrepancy& discrepancy);

/// "0.31%" or "12%".
std::string percent_label(double share);
/// The cause whose evidence is a clue, which says all.
inline constexpr const char* kChangedLayer = "a changed layer";
/// The cause with its evidence.
std::string cause_label(const Culprit& culprit);
/// "the same class for 18 of 20 inputs (90%)".
std::string agreement_label(const Agreement& agreement);

}  // namespace cnnscope
