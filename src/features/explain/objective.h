#pragma once

#include "model/head.h"

namespace cnnscope {

/// What `maximize` raises: the values that a seed picks. For a class of a softmax, that is not
/// enough, as its rivals' logits may rise further. Its log-odds must rise too.
class Objective {
 public:
  struct Score {
    /// Both are means over what the seed picks.
    double value = 0;
    double log_odds = 0;

    bool reaches(const Score& other) const {
      return value >= other.value && log_odds >= other.log_odds;
    }
  };

  /// `output` is null for a channel. It must outlive this.
  Objective(Tensor seed, const Output* output) : seed_(std::move(seed)), output_(output) {}

  const Tensor& seed() const { return seed_; }
  Score score(const Tensor& values) const { return measure(values).first; }
  /// Of the value plus the log-odds.
  Tensor gradient(const Tensor& values) const { return measure(values).second; }
  /// The value, and for a class its probability.
  std::string describe(const Score& score) const;

 private:
  std::pair<Score, Tensor> measure(const Tensor& values) const;

  Tensor seed_;
  const Output* output_;
};

}  // namespace cnnscope
