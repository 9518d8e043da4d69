#include "core/constant.h"

#include <cstring>
#include <utility>

#include "core/error.h"

namespace cnnscope {

ConstantPtr Constant::of(Tensor tensor) {
  auto constant = std::make_shared<Constant>();
  constant->shape_ = tensor.shape();
  constant->tensor_ = std::move(tensor);
  return constant;
}

ConstantPtr Constant::lazy(Shape shape, std::function<Tensor()> load) {
  element_count(shape);
  auto constant = std::make_shared<Constant>();
  constant->shape_ = std::move(shape);
  constant->load_ = std::move(load);
  return constant;
}

ConstantPtr Constant::mapped(Shape shape, const std::byte* bytes,
                             std::shared_ptr<const void> owner) {
  if (element_count(shape) == 0) return of(Tensor(std::move(shape)));
  auto constant = std::make_shared<Constant>();
  constant->shape_ = std::move(shape);
  constant->mapped_ = bytes;
  constant->owner_ = std::move(owner);
  return constant;
}

ConstantPtr Constant::reshaped(const ConstantPtr& source, Shape shape) {
  if (source->mapped_) return mapped(std::move(shape), source->mapped_, source->owner_);
  return lazy(shape, [source, shape] { return source->tensor().reshaped(shape); });
}

ConstantPtr Constant::for_one_use(const ConstantPtr& source) {
  const std::lock_guard lock(source->mutex_);
  if (source->mapped_ || source->tensor_ || std::exchange(source->was_used_, true)) return source;
  return lazy(source->shape_, source->load_);
}

const Tensor& Constant::tensor() const {
  const std::lock_guard lock(mutex_);
  if (tensor_) return tensor_;
  if (!mapped_) {
    tensor_ = load_().reshaped(shape_);
  } else if (reinterpret_cast<uintptr_t>(mapped_) % alignof(float) == 0) {
    tensor_ = Tensor::borrow(shape_, mapped_, owner_);
  } else {
    tensor_ = Tensor(shape_);
    std::memcpy(tensor_.data(), mapped_, tensor_.size() * sizeof(float));
  }
  return tensor_;
}

const std::byte* Constant::bytes() const {
  return mapped_ ? mapped_ : reinterpret_cast<const std::byte*>(tensor().data());
}

Tensor Constant::derived(const std::string& key, const std::function<Tensor()>& make) const {
  const std::lock_guard lock(mutex_);
  Tensor& entry = derived_[key];
  if (!entry) entry = make();
  return entry;
}

}  // namespace cnnscope
