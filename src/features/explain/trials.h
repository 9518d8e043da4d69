#pragma once

#include "features/explain/methods.h"
#include "runtime/rerun.h"

namespace cnnscope {

/// Measures the target again and again, with one node changed.
class Trials {
 public:
  /// Runs the model once, and describes the target in `result`.
  Trials(const ExplainRequest& request, ValueId changed, Explanation& result,
         bool in_parts = false);

  /// For each change, the target's logit or probability for each item.
  std::vector<std::vector<double>> measure(
      int64_t count, bool as_probability,
      const std::function<Rerun::Change(int64_t)>& change) const;

  /// The first run's value of the changed node.
  const Tensor& before() const { return baseline_.at(changed_); }
  /// The first run's logits.
  std::vector<double> logits() const;

 private:
  const ExplainRequest& request_;
  ValueId changed_;
  Rerun rerun_;
  Rerun::Baseline baseline_;
  TargetScore score_;
};

/// (batch or 1, spatial...) factors, in a shape that broadcasts to the input's.
Tensor for_each_channel(const InputFeed& input, const Tensor& factors);

}  // namespace cnnscope
