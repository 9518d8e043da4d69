#pragma once

#include "features/explain/synthesis.h"

namespace cnnscope {

/// Rebuilds the specimen's input from its values in one layer, and measures the result. Returns it
/// with the rebuilt input in the model's own shape.
std::pair<Reconstruction, Tensor> reconstruct(const Specimen& specimen, const Layer& layer,
                                              const InvertOptions& options,
                                              const StepCounter& counter);

}  // namespace cnnscope
