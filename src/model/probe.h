#pragma once

#include <optional>

#include "cnnscope/preprocessing.h"
#include "runtime/network.h"

namespace cnnscope {

/// Runs a model's first layers on a small built-in picture, to see how well a pixel range suits
/// them. The picture has the colour statistics of a large set of photographs.
class Probe {
 public:
  /// `graph` is the model at any size. Each measure is absent where the layers cannot give it.
  Probe(const Network& network, GraphPtr graph, int input);

  /// How far the first convolution's channels lie from zero, after its bias or normalisation: their
  /// average of ln(1 + (mean / deviation)²).
  std::optional<double> offset(const Preprocessing& range) const;
  /// How far an early BatchNormalization's inputs are from what it recorded in training. It is 0
  /// for a perfect match, and grows by 0.7 where the deviations are twice or half as large.
  std::optional<double> mismatch(const Preprocessing& range) const;

 private:
  GraphPtr graph_;
  int input_;
  InputSpec spec_;
};

/// Whether the first convolution's filters clearly favour an input's last colour over its first.
/// Training on photographs makes them favour red over blue.
bool filters_suggest_bgr(const GraphPtr& graph, int input, const InputSpec& spec);

}  // namespace cnnscope
