#pragma once

#include <span>

#include "cnnscope/tensor.h"
#include "core/box.h"
#include "ops/elementwise.h"

// Arithmetic on tensors that is done at once, outside any graph.

namespace cnnscope {

/// One item of a batch, without the batch axis. It shares the batch's memory.
Tensor batch_item(const Tensor& batch, int64_t item = 0);
/// Equal arrays along a new first axis. A single one stays as it is.
Tensor stacked(std::span<const Tensor> parts);
/// The smallest box that holds all that is not zero.
Box support_of(const Tensor& values);
/// A copy of the values in a box, which may reach past them.
Tensor part_of(const Tensor& values, const Box& box);

/// Broadcasts as NumPy does.
Tensor elementwise(BinaryOp op, const Tensor& x, const Tensor& y);
Tensor elementwise(BinaryOp op, const Tensor& x, float y);
/// Turns a pooling's indices into floats. Other values are returned as they are.
Tensor as_floats(const Tensor& values);
/// The shape of a map of one channel.
Shape with_one_channel(Shape extents);

}  // namespace cnnscope
