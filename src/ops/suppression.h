#pragma once

#include "ops/primitive.h"

namespace cnnscope {

struct Suppression {
  float least_score = 0;
  /// A box goes if its intersection over union with a better one of its class is above this.
  float overlap = 0.5F;
  int64_t most = 0;
  int64_t most_per_class = 0;
};

struct Survivor {
  int64_t candidate;
  int64_t label;
  float score;
};

/// Non-maximum suppression, best first. `corners` has four values for each candidate, the lower
/// corner first, and `scores` one for each class. Ties go to the lower class, and then candidate.
std::vector<Survivor> suppress(std::span<const float> corners, std::span<const float> scores,
                               const Suppression& rules);

namespace prim {

/// From (batch, candidates, 4) and (batch, candidates, classes) to (batch, most, 2): each
/// survivor's candidate and class, and then (-1, 0).
class Suppress final : public Primitive {
 public:
  explicit Suppress(const Suppression& rules) : rules_(rules) {}
  CNNSCOPE_PRIMITIVE("suppress");

 private:
  Suppression rules_;
};

}  // namespace prim
}  // namespace cnnscope
