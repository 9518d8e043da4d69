#include "cnnscope/tensor.h"

#include <algorithm>

#include "core/error.h"
#include "core/memory.h"

namespace cnnscope {

Tensor::Tensor(Shape shape, DType type)
    : shape_(std::move(shape)), size_(element_count(shape_)), type_(type) {
  const std::shared_ptr<void> memory = allocate(size_ * sizeof(float));
  data_ = memory.get();
  owner_ = memory;
}

Tensor::Tensor(Shape shape, std::span<const float> values) : Tensor(std::move(shape)) {
  if (std::ssize(values) != size_) {
    fail("{} values do not fill shape {}", values.size(), to_string(shape_));
  }
  std::copy(values.begin(), values.end(), data());
}

Tensor Tensor::filled(Shape shape, float value) {
  Tensor tensor(std::move(shape));
  std::fill_n(tensor.data(), tensor.size(), value);
  return tensor;
}

Tensor Tensor::borrow(Shape shape, const void* data, std::shared_ptr<const void> owner,
                      DType type) {
  if (element_count(shape) == 0) return Tensor(std::move(shape), type);
  Tensor tensor;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.type_ = type;
  tensor.data_ = const_cast<void*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) {
    fail("cannot reshape {} to {}", to_string(shape_), to_string(shape));
  }
  return borrow(std::move(shape), data_, owner_, type_);
}

}  // namespace cnnscope
