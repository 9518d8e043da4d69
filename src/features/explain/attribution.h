#pragma once

#include "cnnscope/explain.h"
#include "features/explain/target.h"

// Each method fills in an Explanation but for its backdrop.
namespace cnnscope {

/// A request with its names looked up.
struct ExplainRequest {
  const ExplainContext& context;
  const ExplainOptions& options;
  /// Null where none was named.
  const Layer* layer;
  /// What holds the prediction.
  const Output& output;
};

/// gradcam, hirescam and layercam.
Explanation class_activation_map(const ExplainRequest& request);
/// gradient, guided and deconvnet.
Explanation project_to_input(const ExplainRequest& request);
/// The effective receptive field (Luo and others, 2016).
Explanation measure_field(const ExplainRequest& request);
/// The input that most excites a channel or a class.
Explanation maximize(const ExplainRequest& request);

}  // namespace cnnscope
