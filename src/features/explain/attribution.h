#pragma once

#include <algorithm>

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
  /// Null where the method starts from the layer.
  const Scores* scores;
};

inline bool is_all_zero(const Tensor& map) {
  return std::ranges::all_of(map.values(), [](float value) { return value == 0; });
}

/// A layer in a note: its name, and its module if it has one.
std::string layer_in_note(const Layer& layer);

/// auto, gradcam, hirescam and layercam.
Explanation class_activation_map(const ExplainRequest& request);
/// Each head's weights for one query, after their mean.
Explanation attention_heads(const ExplainRequest& request);
/// Attention rollout (Abnar and Zuidema, 2020).
Explanation attention_rollout(const ExplainRequest& request);
/// gradient, guided and deconvnet.
Explanation project_to_input(const ExplainRequest& request);
/// The effective receptive field (Luo and others, 2016).
Explanation measure_field(const ExplainRequest& request);
/// The input that most excites a channel or a class.
Explanation maximize(const ExplainRequest& request);

}  // namespace cnnscope
