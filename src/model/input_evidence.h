#pragma once

#include <Eigen/Core>
#include <functional>
#include <optional>

#include "model/input_size.h"

// What a model's first layers show about the pictures that it was trained on.
namespace cnnscope {

/// The model's own arithmetic on its input, averaged over channels: x * scale + shift.
struct OwnScaling {
  double scale = 1;
  double shift = 0;
};

/// The mean and deviation of the training inputs, averaged over channels.
struct TrainingStatistics {
  double mean;
  double deviation;
};

struct InputRange {
  double lowest;
  double highest;
};

struct InputEvidence {
  /// Absent where it is not linear, or depends on the picture.
  std::optional<OwnScaling> scaling;
  /// From a BatchNormalization of the input or of the first convolution. Absent unless its
  /// statistics were trained and fit.
  std::optional<TrainingStatistics> statistics;
  /// What a quantised model's 8 bits span at its input.
  std::optional<InputRange> quantised = {};
};

/// The moving statistics of a BatchNormalization, and the node that it normalises.
struct Recorded {
  ValueId source;
  Tensor mean;
  Tensor variance;
};

/// The first BatchNormalization of a node that `suits`.
std::optional<Recorded> find_recorded(const Graph& graph,
                                      const std::function<bool(ValueId)>& suits);
bool was_trained(const Recorded& recorded);
Eigen::ArrayXd as_array(const Tensor& tensor);

/// Reads no weights beyond the first convolution and its normalisation.
InputEvidence examine_input(const Graph& graph, int input);

}  // namespace cnnscope
