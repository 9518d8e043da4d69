#pragma once

#include <map>

#include "cnnscope/predictions.h"
#include "graph/kinds.h"
#include "model/job.h"
#include "model/labels.h"

namespace cnnscope {

/// In the order of task_names().
enum class Task {
  /// A score for each class.
  classes,
  /// The same for each of many boxes.
  boxes,
  /// The same at each position.
  mask,
  picture,
  /// Features, whose meaning lies in their likeness to another input's.
  embedding,
  /// Quantities, or what is not known.
  values,
};

/// What one layer's values mean, taken as an output.
struct Output {
  /// `names` are used if they fit.
  Output(const Feed& feed, const Layer& named, const ClassNames& names);

  bool has_classes() const { return task == Task::classes || task == Task::mask; }
  /// A single score stands for two classes.
  int64_t classes() const { return std::max<int64_t>(layout.channels, has_classes() ? 2 : 0); }
  /// Each class's, from one position's values, or from what goes into the final activation. Empty
  /// where they are not finite. `are_logits` hears how they were read.
  std::vector<double> probabilities(std::span<const float> scores, bool before_activation,
                                    bool* are_logits = nullptr) const;
  /// From the layer's values, for one item of the batch. Nothing unless they read as a
  /// classifier's.
  std::optional<Predictions> predict(const Tensor& stored, int64_t item) const;

  /// Says that nothing proves this reading.
  Note guess_note(std::string_view reading) const;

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
  /// Nothing in the model shows that this is its task.
  bool is_guess = false;
  /// A guessed vector of classes could as well be features, a code or one of several heads.
  bool may_be_features = false;

 private:
  void choose_task(const Feed& feed, const Layer& named);
};

/// What a model's outputs mean. The feed's graph must outlive it.
class Head {
 public:
  Head(const Feed& feed, const ClassNames& names);

  /// The values that an answer is read from.
  std::vector<ValueId> wanted() const;
  /// Computes those of them that are not known yet.
  std::map<ValueId, Tensor> complete(const JobState& job, std::map<ValueId, Tensor> known) const;
  /// For one item of the batch, from the wanted values.
  Answer answer(const JobState& job, int64_t item, const std::map<ValueId, Tensor>& known,
                std::optional<double> threshold = {}) const;
  /// The output that depends on this input and looks most like a classifier's. Null where none
  /// does.
  const Output* main_output(const Graph& graph, ValueId input) const;

  std::vector<Output> outputs;
  /// Where it is not null, the outputs are read together.
  std::shared_ptr<const Detector> detector;

 private:
  ClassNames names_;
};

/// The softmax of logits that choose between classes, or else the sigmoid of each.
std::vector<double> probabilities_of(std::span<const float> logits, bool choose);

/// Whether an output's name holds any of these words, in either case. Spaces separate them.
bool mentions(const std::string& name, std::string_view list);

/// Throws if the user gave the names, and they fit none of these outputs.
void require_fit(const ClassNames& names, std::span<const Output> outputs);

}  // namespace cnnscope
