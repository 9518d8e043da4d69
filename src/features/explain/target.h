#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "cnnscope/explain.h"
#include "model/explain_context.h"
#include "model/head.h"

namespace cnnscope {

/// The target as a number for each item, from the values of Scores::wanted in another run: its
/// logit, or its probability. A box's is its score either way, and an embedding's its cosine.
using TargetScore =
    std::function<std::vector<double>(std::span<const Tensor>, bool as_probability)>;

/// What is explained. All but the seed is about the first item of the batch.
struct Target {
  /// Shaped as the scores: their weight in what is explained.
  Tensor seed;
  /// These five are as in Explanation.
  std::optional<int64_t> class_index = {};
  std::string description = {};
  std::string headline = {};
  std::optional<double> confidence = {};
  std::optional<Detection> mark = {};
  std::vector<Note> notes = {};
  TargetScore score = {};
};

/// What holds the prediction: the named layer, or else the model's main output or a detector's
/// scores. Where the outputs cannot be computed, the last layer that can stands in.
class Scores {
 public:
  /// Runs a detector, since its target depends on what it finds. The arguments must outlive it.
  Scores(const ExplainContext& context, const ExplainOptions& options);

  /// The backward pass from the scores to `to`.
  BackwardRequest backward_to(ValueId to, Rule rule = Rule::gradient) const {
    return {.from = value, .to = to, .rule = rule, .tail = tail};
  }
  /// `values` are what that pass starts from. Describes the target in `result`.
  Target choose_target(const Tensor& values, Explanation& result) const;
  /// The same from the values of `wanted`.
  Target choose_target_in_run(const std::map<ValueId, Tensor>& values, Explanation& result) const;
  /// Whether the target is one box, one position or one region.
  bool is_local() const;

  std::string name;
  ValueId value = -1;
  std::vector<ValueId> tail;
  /// That value, or all of a detector's.
  std::vector<ValueId> wanted;
  /// Either this,
  std::optional<Output> output;
  /// or the detection, with its row among the candidates and its longer side in the input.
  std::optional<Target> detection;
  int64_t row = 0;
  int64_t rows = 0;
  double side = 0;
  /// The part of `value` that the target can read.
  Box reads;

 private:
  void choose_detection(const std::shared_ptr<const Detector>& found_by, const ClassNames& names);
  Tensor through_tail(Tensor values) const;
  Target target_in_output(const Tensor& values) const;

  const ExplainContext& context_;
  const ExplainOptions& options_;
};

/// The likeness of an embedding to that of options.like, or without that, what sets it apart from a
/// plain grey picture's.
Target likeness_target(const ExplainContext& context, const Output& output, const Tensor& values,
                       const ExplainOptions& options);
/// How much each stored value counts in an embedding: the class token where there is one, and else
/// the mean over positions.
Tensor pooling_weights(const Feed& feed, const Output& output);

/// The centre of a layer's position in the picture, if that is known.
std::optional<Detection> place_in_picture(const ExplainContext& context, const Shape& grid,
                                          std::span<const Affine> to_input, int64_t position);

}  // namespace cnnscope
