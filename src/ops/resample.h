#pragma once

#include "ops/axis_map.h"
#include "ops/primitive.h"

namespace cnnscope::prim {

/// Linear maps along distinct axes, in one pass.
class Resample final : public Primitive {
 public:
  explicit Resample(std::vector<AxisMap> maps);
  CNNSCOPE_PRIMITIVE("resample");
  const std::vector<AxisMap>& maps() const { return maps_; }

 private:
  /// By ascending axis.
  std::vector<AxisMap> maps_;
};

}  // namespace cnnscope::prim
