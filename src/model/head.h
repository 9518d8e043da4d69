#pragma once

#include "cnnscope/predictions.h"
#include "graph/kinds.h"
#include "model/feed.h"
#include "model/labels.h"

namespace cnnscope {

enum class Task {
  /// A score for each class.
  classes,
  /// The same at each position.
  mask,
  /// The same for each of many boxes. No output is read so yet.
  boxes,
  /// Quantities, or a picture.
  values,
};

/// What one layer's values mean, taken as an output.
struct Output {
  /// `names` are used if they fit.
  Output(const Feed& feed, const Layer& named, const ClassNames& names);

  /// A single score stands for two classes.
  int64_t classes() const {
    return task == Task::values ? layout.channels : std::max<int64_t>(layout.channels, 2);
  }
  /// From the layer's values, for one item of the batch. Nothing unless they read as a
  /// classifier's.
  std::optional<Predictions> predict(const Tensor& stored, int64_t item) const;

  /// The named layer or, as an argmax has no gradient, the one that it chooses from.
  const Layer* layer;
  int number;
  Layout layout;
  FinalActivation activation;
  Task task = Task::values;
  /// Empty where there are none.
  Labels labels;
  /// Says so, where the labels are only assumed.
  std::optional<Note> assumption;
  /// A raw vector without names could as well be features, a code or one of several heads.
  bool may_be_features = false;
};

/// What a model's outputs mean. The feed's graph must outlive it.
class Head {
 public:
  Head(const Feed& feed, const ClassNames& names);

  /// The numbers of the layers that may give predictions.
  std::vector<int> class_layers() const;
  /// Nothing for any other layer.
  std::optional<Predictions> predict(const LayerValues& layer, int64_t item) const;
  /// The output that depends on this input and looks most like a classifier's. Null where none
  /// does.
  const Output* main_output(const Graph& graph, ValueId input) const;

  std::vector<Output> outputs;
};

/// Throws if the user gave the names, and they fit none of these outputs.
void require_fit(const ClassNames& names, std::span<const Output> outputs);

}  // namespace cnnscope
