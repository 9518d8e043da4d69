#pragma once

#include <functional>
#include <random>

#include "cnnscope/explain.h"
#include "model/explain_context.h"

// Inputs found by optimisation. Each is returned as pixels from 0 to 255, arranged as the
// context's layout says. Neither looks at the context's own pixels.
namespace cnnscope {

/// Hears how many steps are done.
using StepCounter = std::function<void(int64_t)>;

/// The input that most raises the sum of `seed` times the pass's value, even when it is shifted and
/// scaled a little, which noise does not survive.
Tensor maximize_activation(const ExplainContext& context, const BackwardPass& pass,
                           const Tensor& seed, const ExplainOptions& options,
                           const StepCounter& counter);

/// A smooth input whose value in the pass is near `features`.
Tensor match_features(const ExplainContext& context, const BackwardPass& pass,
                      const Tensor& features, int64_t steps, double smoothness,
                      const StepCounter& counter);

Tensor normal_noise(const Shape& shape, double deviation, std::mt19937_64& random);

}  // namespace cnnscope
