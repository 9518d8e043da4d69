#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/build.h"

// Steps that the operators of several formats are made of, written with the builder.
namespace cnnscope {

using build::counting;
using build::Expr;

// Lists of axes

/// Distinct axes in 0..rank-1, from numbers that may count from the end.
Axes distinct_axes(const Shape& axes, int rank);
/// The axes from `first` to the last.
Axes axes_from(int first, int rank);
/// Throws unless a list has the length that the operator needs.
void check_length(std::string_view name, size_t length, size_t needed);
Axes other_axes(const Axes& axes, int rank);
/// For an input that reaches no convolution or pooling, which would show it.
int likely_channel_axis(const Shape& shape, bool from_tensorflow);

// Constants

/// A constant whose values, in row-major order, are `at(0)`, `at(1)`... once they are needed.
Expr tabulated(Graph& graph, const Shape& shape, std::function<float(int64_t)> at);
Expr filled(Graph& graph, const Shape& shape, float value);

/// numpy.arange. Unless the numbers are `whole`, their count is worked out in float32.
Expr stepped_range(Graph& graph, double start, double stop, double step, bool whole);
/// Each value's position along one axis of `x`, shaped to broadcast against it.
Expr positions_along(const Expr& x, int axis);

// Arithmetic

/// These two add no node where they would change nothing.
Expr scaled(const Expr& x, float factor);
Expr raised(const Expr& x, float exponent);
/// As in NumPy, `high` wins where it is the lower.
Expr clamped(const Expr& x, float low, float high);
/// 1 where x is zero, and 0 elsewhere.
Expr is_zero(const Expr& x);
/// The p-norm.
Expr norm_over(const Expr& x, float p, const Axes& axes, bool keep_axes);
/// Sums, and so on, of any axes: none, or empty ones too.
Expr reduced(ReduceOp op, const Expr& x, const Axes& axes, bool keep_axes);
/// An `exclusive` sum leaves out each position's own value.
Expr running_sum(Expr x, int64_t axis, bool exclusive = false, bool reverse = false);
/// x / sqrt(max(sum of squares, floor))
Expr l2_normalize(const Expr& x, const Axes& axes, float floor);
/// x / (bias + alpha * the mean square of `size` neighbours along an axis) ^ beta
Expr local_response_norm(const Expr& x, int axis, int64_t size, float alpha, float beta,
                         float bias);

// Moving values

Expr expand_dims(const Expr& x, int64_t axis);
/// Throws unless each of `axes` has an extent of 1.
Expr without_axes(const Expr& x, const Axes& axes);
/// The same, where no axes means all that have.
Expr squeezed(const Expr& x, const Shape& axes);
Expr stack(std::vector<Expr> parts, int64_t axis);
/// One count for each axis.
Expr tiled(Expr x, const Shape& repeats);
Expr flipped(Expr x, const Shape& axes);
Expr rolled(const Expr& x, int64_t axis, int64_t shift);
/// One position along an axis, which is dropped.
Expr item_at(const Expr& x, int axis, int64_t index);
/// One size may be -1, for the rest of the axis.
std::vector<Expr> split_by_sizes(const Expr& x, int64_t axis, const Shape& sizes);
/// tf.slice, where a negative size means the rest of the axis.
Expr block_at(Expr x, const Shape& begin, const Shape& size);

/// One of the items between Python's square brackets.
struct Subscript {
  enum class Kind { range, position, new_axis, ellipsis };
  Kind kind = Kind::range;
  std::optional<int64_t> start = {};
  std::optional<int64_t> stop = {};
  int64_t step = 1;
};
Expr subscripted(Expr x, std::span<const Subscript> subscripts);

/// Those of tf.strided_slice: bit i of each says how to read the ith bounds.
struct SliceMasks {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t ellipsis = 0;
  int64_t new_axis = 0;
  int64_t shrink_axis = 0;
};
Expr strided_slice(const Expr& x, const Shape& begin, const Shape& end, const Shape& strides,
                   const SliceMasks& masks);

/// TensorFlow 1's resizing, which lines up the first pixels' corners unless told otherwise.
ResizeMethod tensorflow1_resizing(Filter filter, bool align_corners, bool half_pixel_centers);

}  // namespace cnnscope
