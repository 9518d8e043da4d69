#pragma once

#include <functional>
#include <random>

#include "cnnscope/explain.h"
#include "model/explain_context.h"

// Inputs found by optimisation. Each is returned as pixels from 0 to 255, arranged as the
// input's layout says.
namespace cnnscope {

/// Hears how many steps are done.
using StepCounter = std::function<void(int64_t)>;

/// The gradient of what is raised, by the pass's value and given that value.
using Ascent = std::function<Tensor(const Tensor&)>;

/// The input that most raises something, even when it is shifted and scaled a little, which noise
/// does not survive. It starts from plain grey, or from the pixels `start`.
Tensor maximize_activation(const ExplainContext& context, const BackwardPass& pass,
                           const Ascent& ascent, int64_t steps, const ExplainOptions& options,
                           const Tensor& start, const StepCounter& counter);

/// A smooth input whose value in the pass is near `features`.
Tensor match_features(const ExplainContext& context, const BackwardPass& pass,
                      const Tensor& features, int64_t steps, double smoothness,
                      const StepCounter& counter);

Tensor normal_noise(const Shape& shape, double deviation, std::mt19937_64& random);

}  // namespace cnnscope
