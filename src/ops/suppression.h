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

namespace prim {

/// Non-maximum suppression of (batch, candidates, 4) boxes, with their lower corners first, by
/// (batch, candidates, classes) scores. It gives (batch, most, 2): each survivor's candidate and
/// class, best first, and then (-1, 0). Ties go to the lower class, and then candidate.
class Suppress final : public Primitive {
 public:
  explicit Suppress(const Suppression& rules) : rules_(rules) {}
  CNNSCOPE_PRIMITIVE("suppress");

 private:
  Suppression rules_;
};

}  // namespace prim
}  // namespace cnnscope
