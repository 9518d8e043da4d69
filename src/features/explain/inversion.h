#pragma once

#include "features/explain/synthesis.h"

namespace cnnscope {

/// Rebuilds the context's input from its values in one layer, and measures the result. Returns it
/// with the rebuilt input in the model's own shape.
std::pair<Reconstruction, Tensor> reconstruct(const ExplainContext& context, const Layer& layer,
                                              const InvertOptions& options,
                                              const StepCounter& counter);

}  // namespace cnnscope
