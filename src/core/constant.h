#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "cnnscope/tensor.h"

namespace cnnscope {

class Constant;
using ConstantPtr = std::shared_ptr<const Constant>;

/// Weights, or a value computed from weights alone. Nothing is read or computed until asked for,
/// and then only once, but see for_one_use. Safe to share between threads.
class Constant {
 public:
  static ConstantPtr of(Tensor tensor);
  static ConstantPtr lazy(Shape shape, std::function<Tensor()> load);
  /// Little-endian float32 values at `bytes`, which need no alignment, kept alive by `owner`.
  static ConstantPtr mapped(Shape shape, const std::byte* bytes, std::shared_ptr<const void> owner);
  /// The same values under another shape, still mapped if they were.
  static ConstantPtr reshaped(const ConstantPtr& source, Shape shape);
  /// The same values, which are freed with the result if they have yet to be computed. That spares
  /// fresh pages for weights that are decoded and used once. A second call gives `source` itself.
  static ConstantPtr for_one_use(const ConstantPtr& source);

  const Shape& shape() const { return shape_; }
  const Tensor& tensor() const;
  /// The values' bytes, which may be unaligned. Unlike tensor(), this never copies a mapped file.
  const std::byte* bytes() const;
  /// A rearrangement of the values, such as packed weights, kept under `key` for every plan.
  Tensor derived(const std::string& key, const std::function<Tensor()>& make) const;

 private:
  Shape shape_;
  const std::byte* mapped_ = nullptr;
  std::shared_ptr<const void> owner_;
  std::function<Tensor()> load_;
  mutable std::recursive_mutex mutex_;
  mutable Tensor tensor_;
  mutable bool was_used_ = false;
  mutable std::map<std::string, Tensor> derived_;
};

}  // namespace cnnscope
