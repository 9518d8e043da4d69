#pragma once

#include "cnnscope/explain.h"
#include "features/explain/target.h"

// Each method fills in an Explanation but for its backdrop.
namespace cnnscope {

/// A request with its names looked up.
struct Question {
  const Specimen& specimen;
  const ExplainOptions& options;
  /// Null where none was named.
  const Layer* layer;
  /// The layer that holds the prediction.
  const Layer& output;
  /// Whether the model will be used again.
  Usage usage;
};

/// gradcam, hirescam and layercam.
Explanation weigh_maps(const Question& question);
/// gradient, guided and deconvnet.
Explanation project_to_input(const Question& question);
/// The effective receptive field (Luo and others, 2016).
Explanation measure_field(const Question& question);
/// The input that most excites a channel or a class.
Explanation maximize(const Question& question);

}  // namespace cnnscope
