#include "core/random.h"

#include <random>

namespace cnnscope {

Tensor uniform_tensor(Shape shape, float low, float high, uint32_t seed) {
  Tensor tensor(std::move(shape));
  // The standard fixes the engine's numbers, but not those of its distributions.
  std::mt19937 engine(seed);
  const float step = (high - low) * 0x1p-24F;
  for (float& value : tensor.values()) value = low + step * static_cast<float>(engine() >> 8);
  return tensor;
}

}  // namespace cnnscope
