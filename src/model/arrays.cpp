#include "model/arrays.h"

#include <algorithm>
#include <array>

#include "core/shape.h"
#include "ops/movement.h"

namespace cnnscope {

Tensor batch_item(const Tensor& batch, int64_t item) {
  const Shape shape(batch.shape().begin() + 1, batch.shape().end());
  return Tensor::borrow(shape, batch.data() + item * element_count(shape),
                        std::make_shared<Tensor>(batch));
}

Tensor stacked(std::span<const Tensor> parts) {
  if (parts.size() == 1) return parts[0];
  Shape shape = parts[0].shape();
  shape.insert(shape.begin(), std::ssize(parts));
  Tensor stack(shape);
  float* next = stack.data();
  for (const Tensor& part : parts) next = std::ranges::copy(part.values(), next).out;
  return stack;
}

Box support_of(const Tensor& values) {
  Box box(values.rank());
  const Shape strides = strides_of(values.shape());
  for (int64_t i = 0; i < values.size(); ++i) {
    for (int axis = 0; axis < values.rank() && values.data()[i] != 0; ++axis) {
      const int64_t at = i / strides[axis] % values.shape()[axis];
      box[axis] = box[axis].joined({at, at});
    }
  }
  return box;
}

Tensor part_of(const Tensor& values, const Box& box) {
  prim::Lattice lattice{{}, Shape(box.size(), 1)};
  Shape size;
  for (const Interval& asked : box) {
    const Interval along = asked.clipped(values.shape()[size.size()]);
    lattice.starts.push_back(along.first);
    size.push_back(along.size());
  }
  return evaluate(prim::Slice(lattice, size), {&values, 1});
}

Tensor elementwise(BinaryOp op, const Tensor& x, const Tensor& y) {
  return evaluate(prim::Binary(op), std::array{x, y});
}

Tensor elementwise(BinaryOp op, const Tensor& x, float y) {
  return elementwise(op, x, Tensor::filled({}, y));
}

Tensor as_floats(const Tensor& values) {
  if (values.type() == DType::float32) return values;
  return evaluate(prim::Cast(DType::float32), {&values, 1});
}

Shape with_one_channel(Shape extents) {
  extents.push_back(1);
  return extents;
}

}  // namespace cnnscope
