#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cnnscope/explain.h"
#include "model/explain_context.h"

// What to explain when the user does not say.
namespace cnnscope {

/// Whether the model's loss or the output's name shows that it holds no scores of classes.
bool is_quantity(const ModelInfo& model, const std::string& output);

/// A layer's values as they are before a final softmax or sigmoid.
struct Scores {
  Scores(const Graph& graph, const Layer& output);

  enum class Squash { none, softmax, sigmoid };

  const Layer* layer;
  Squash squash = Squash::none;
  /// As in a BackwardRequest. The result is stored as the layer is.
  ValueId from;
  std::vector<ValueId> tail;
};

/// The output that depends on the input and looks most like a classifier's. Where the outputs
/// cannot be computed, the last layer that can.
const Layer& default_output(const ExplainContext& context);

/// The last layer with spatial extent on the way to the scores. Where those have spatial extent
/// themselves, the last before the convolution that makes them.
const Layer& default_cam_layer(const ExplainContext& context, const Scores& scores);

struct Target {
  /// Shaped as the scores: their weight in what is explained.
  Tensor seed;
  /// These two are about the first item of the batch. A regressor has no class.
  std::optional<int64_t> class_index;
  std::string description;
};

/// `values` are the scores. A position in `options` picks one of a segmenter's.
Target choose_target(const ExplainContext& context, const Scores& scores, const Tensor& values,
                     const ExplainOptions& options);

}  // namespace cnnscope
