#pragma once

#include <vector>

#include "model/feed.h"

// Which values of a graph a scan watches.
namespace cnnscope {

/// By layer: whether it holds numbers for each picture that the model's other inputs do not change.
std::vector<bool> scannable_layers(const Feed& feed);

/// Of the scannable layers, those that end in a rectifier. Without any, those that end in tanh or a
/// sigmoid; then those with a kernel; then all.
std::vector<int> activation_layers(const Graph& graph, const std::vector<bool>& scannable);

/// A BatchNormalization, and what it normalises.
struct NormalizedValue {
  const Layer* layer;
  View input;
  Tensor mean;
  Tensor variance;
};
/// Those with one statistic for each channel that the chosen layers need anyway.
std::vector<NormalizedValue> normalized_values(const Feed& feed, const std::vector<int>& layers,
                                               const std::vector<bool>& scannable);

}  // namespace cnnscope
