#pragma once

#include <cstdint>

#include "cnnscope/tensor.h"

namespace cnnscope {

/// Values spread evenly over [low, high). A seed gives the same ones on every platform.
Tensor uniform_tensor(Shape shape, float low, float high, uint32_t seed);

}  // namespace cnnscope
