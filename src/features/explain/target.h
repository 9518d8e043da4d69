#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cnnscope/explain.h"
#include "model/explain_context.h"
#include "model/head.h"

// What to explain when the user does not say.
namespace cnnscope {

/// The named layer, or else the model's main output. Where the outputs cannot be computed, the last
/// layer that can stands in.
Output chosen_output(const ExplainContext& context, const Layer* named, const ClassNames& names);

/// The last layer with spatial extent on the way to the scores. Where those have spatial extent
/// themselves, the last before the convolution that makes them.
const Layer& default_cam_layer(const ExplainContext& context, const Output& scores);

struct Target {
  /// Shaped as the scores: their weight in what is explained.
  Tensor seed;
  /// These two are about the first item of the batch. A regressor has no class.
  std::optional<int64_t> class_index;
  std::string description;
};

/// `values` are the scores. A position in `options` picks one of a segmenter's.
Target choose_target(const Output& scores, const Tensor& values, const ExplainOptions& options);

}  // namespace cnnscope
