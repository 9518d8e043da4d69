#pragma once

#include <vector>

#include "cnnscope/predictions.h"
#include "features/diff/inputs.h"

namespace cnnscope::diffing {

/// Runs both models on every input, and fills in their agreement. The files that cannot be used are
/// taken out of `inputs`, and the one on which the outputs differ most is shown and put first.
void compare_answers(DiffInputs& inputs, Diff& diff);

/// From 0 to 1: how much of the scores above `floor` the two lists do not share, where a box shares
/// with its match in proportion to their overlap.
double boxes_apart(const std::vector<Detection>& a, const std::vector<Detection>& b, double floor);

}  // namespace cnnscope::diffing
