#pragma once

#include "kernels/functions.h"
#include "ops/primitive.h"

// Indices that are known only as the model runs. They are whole numbers held as floats, and may
// count from the end. One that is out of range is an error.
namespace cnnscope::prim {

/// The indices of the `count` largest or smallest values along an axis, best first. Equal values
/// keep their order, and NaN is the largest.
class TopIndices final : public Primitive {
 public:
  TopIndices(int axis, int64_t count, bool largest)
      : axis_(axis), count_(count), largest_(largest) {}
  CNNSCOPE_PRIMITIVE("top indices");

 private:
  int axis_;
  int64_t count_;
  bool largest_;
};

/// numpy.take_along_axis of data and indices, whose other axes broadcast.
class Gather final : public Primitive {
 public:
  explicit Gather(int axis) : axis_(axis) {}
  CNNSCOPE_PRIMITIVE("gather");

 private:
  int axis_;
};

/// Takes data, indices and updates, which have the shape that Gather would give. Each update in
/// turn replaces the value that Gather would read, or is combined with it. Adding to zeros is the
/// adjoint of Gather.
class Scatter final : public Primitive {
 public:
  Scatter(int axis, std::optional<BinaryOp> combine) : axis_(axis), combine_(combine) {}
  CNNSCOPE_PRIMITIVE("scatter");

 private:
  int axis_;
  std::optional<BinaryOp> combine_;
};

/// The shape of Gather's result.
Shape gathered_shape(const Shape& data, const Shape& indices, int axis);

}  // namespace cnnscope::prim
