#pragma once

#include "model/statistics.h"

namespace cnnscope {

struct Components {
  /// (count, positions): each position's projection on each component. Their sign is free, so the
  /// one of the largest magnitude is made positive.
  Tensor scores;
  /// Of the variance, what they hold together.
  double share;
};

/// The first principal components of (positions..., channels), which `statistics` are of. A value
/// that is not finite counts as its channel's mean.
Components principal_components(const Tensor& values, const LayerStatistics& statistics,
                                int64_t count);

}  // namespace cnnscope
