#pragma once

#include "features/explain/target.h"

namespace cnnscope {

struct CamLayer {
  const Layer& layer;
  /// Continues "layer: 'name', with maps of (7, 7), ".
  const char* reason;
};

/// The layer whose maps are weighed where the user names none. It has positions, and they reach the
/// target.
CamLayer default_cam_layer(const ExplainContext& context, const Scores& scores);

}  // namespace cnnscope
