#pragma once

#include <vector>

#include "features/diff/inputs.h"
#include "features/diff/pairing.h"

namespace cnnscope::diffing {

/// Takes each layer in turn from B, and fills in the culprits of a diff that has its pairs. The
/// pairing is of the input that is shown.
void find_culprits(const Pairing& pairing, const std::vector<ConvolutionMatch>& convolutions,
                   DiffInputs& inputs, Diff& diff);

}  // namespace cnnscope::diffing
