#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace cnnscope {

using Shape = std::vector<int64_t>;
/// A list of axis numbers, or a permutation of them.
using Axes = std::vector<int>;

/// Throws if an extent is negative or the product is past the limit for one tensor.
int64_t element_count(std::span<const int64_t> shape);
/// "(1, 224, 224, 3)", with "?" for an open extent.
std::string to_string(const Shape& shape);

/// Everything is float32, except pooling switches, which outgrow a float's exact integers.
enum class DType { float32, int32 };

/// A dense row-major array. Copies share the values.
class Tensor {
 public:
  Tensor() = default;
  /// Leaves the values unset.
  explicit Tensor(Shape shape, DType type = DType::float32);
  /// Copies `values`.
  Tensor(Shape shape, std::span<const float> values);
  static Tensor filled(Shape shape, float value);
  /// Uses memory that `owner`, or else the caller, keeps alive. It is only read.
  static Tensor borrow(Shape shape, const void* data, std::shared_ptr<const void> owner = {},
                       DType type = DType::float32);

  /// False for a default-constructed tensor.
  explicit operator bool() const { return data_ != nullptr; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  DType type() const { return type_; }

  float* data() { return static_cast<float*>(data_); }
  const float* data() const { return static_cast<const float*>(data_); }
  std::span<float> values() { return {data(), static_cast<size_t>(size_)}; }
  std::span<const float> values() const { return {data(), static_cast<size_t>(size_)}; }
  /// The values of an int32 tensor.
  int32_t* indices() { return static_cast<int32_t*>(data_); }
  const int32_t* indices() const { return static_cast<const int32_t*>(data_); }

  /// The same values under another shape of equal size.
  Tensor reshaped(Shape shape) const;

 private:
  Shape shape_;
  int64_t size_ = 0;
  DType type_ = DType::float32;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace cnnscope
