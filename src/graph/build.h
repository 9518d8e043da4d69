#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/window.h"
#include "graph/graph.h"
#include "kernels/functions.h"
#include "ops/axis_map.h"
#include "ops/resize.h"

// NumPy-like functions that add nodes to a graph. Importers write layers with them, in the model's
// own axis order. Axes may count from the end. Each throws Error on arguments that do not fit.
namespace cnnscope::build {

/// A value in a graph that is being built.
struct Expr {
  Graph* graph = nullptr;
  View view;

  Shape shape() const { return graph->shape(view); }
  int rank() const { return static_cast<int>(view.order.size()); }
  int64_t extent(int64_t axis) const;
  bool is_constant() const { return (*graph)[view.value].constant != nullptr; }
  /// A constant's values, computed now. Throws if they depend on an input.
  Tensor values() const;
};

// Sources

/// Adds an input, and lists it in graph.inputs.
Expr input(Graph& graph, std::string name, Shape shape, int channel_axis);
Expr constant(Graph& graph, ConstantPtr values);
Expr constant(Graph& graph, Tensor values);
/// A constant with no axes.
Expr scalar(Graph& graph, float value);
/// 0, 1, ... count - 1.
Expr counting(Graph& graph, int64_t count);

// Moving values

/// Free: nothing moves until a later operation needs another order in memory.
Expr transpose(const Expr& x, const Axes& order);
Expr move_axis(const Expr& x, int64_t from, int64_t to);
/// One extent may be -1.
Expr reshape(const Expr& x, Shape shape);
Expr broadcast_to(const Expr& x, const Shape& shape);
/// `count` positions along one axis, from `start`, `step` apart. The step may be negative.
Expr slice(const Expr& x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
/// A slice by Python's rules: negative bounds count from the end, and all are clipped.
Expr slice_range(const Expr& x, int64_t axis, int64_t start, int64_t stop, int64_t step = 1);
Expr concatenate(std::span<const Expr> parts, int64_t axis);
/// (before, after) for every axis. Negative amounts crop.
using Padding = std::vector<std::pair<int64_t, int64_t>>;
Expr pad(const Expr& x, const Padding& padding, float value = 0);
Expr pad(const Expr& x, const Padding& padding, PadMode mode);
/// Applies linear maps along distinct axes: see ops/axis_map.h for gathers, repeats and more.
Expr resample(const Expr& x, std::vector<AxisMap> maps);
Expr resize(const Expr& x, std::span<const ResizeAxis> axes, const ResizeMethod& method);

// Indices are whole numbers, and may count from the end. Those that the model computes are checked
// as it runs, and can reach along an axis of at most 2^24.

/// The indices of the `k` largest or smallest values, best first. Ties go to the lower index.
Expr top_k_indices(const Expr& x, int64_t k, int64_t axis, bool largest = true);
/// numpy.take, or tf.gather: the indices' axes, after the batch's, take the place of `axis`.
Expr take(const Expr& x, const Expr& indices, int64_t axis, int64_t batch_axes = 0);
/// numpy.take_along_axis: the other axes broadcast.
Expr take_along_axis(const Expr& x, const Expr& indices, int64_t axis);
/// torch.gather: the result has the indices' shape, which may be the smaller along any axis.
Expr gather_elements(const Expr& x, const Expr& indices, int64_t axis);
/// The indices' last axis holds coordinates on x's leading axes, after the batch's.
Expr gather_nd(const Expr& x, const Expr& indices, int64_t batch_axes = 0);
/// x with updates where the gather of the same name would read. They broadcast to what it would
/// give, and replace x's values or are combined with them by add, multiply, maximum or minimum.
Expr scatter_elements(const Expr& x, const Expr& indices, const Expr& updates, int64_t axis,
                      std::optional<BinaryOp> combine = {});
Expr scatter_nd(const Expr& x, const Expr& indices, const Expr& updates,
                std::optional<BinaryOp> combine = {});

struct GridSampling {
  enum class Outside { zeros, border, reflection };
  Filter filter = Filter::linear;
  Outside outside = Outside::zeros;
  /// -1 and 1 are the centres of the outer pixels, and not their edges.
  bool align_corners = false;
};
/// torch's grid_sample, for an x of (batch, spatial..., channels). The grid is (batch, spatial...,
/// coordinates), and its coordinates run from -1 to 1, with the last spatial axis's first.
Expr grid_sample(const Expr& x, const Expr& grid, const GridSampling& sampling);

// Element-wise, with broadcasting

Expr unary(const Expr& x, UnaryFunction function);
Expr relu(const Expr& x);
Expr binary(BinaryOp op, const Expr& x, const Expr& y);
Expr where(const Expr& condition, const Expr& if_true, const Expr& if_false);
/// Turns switches into floats. Other values are returned as they are.
Expr as_float(const Expr& x);
/// Turns whole numbers into switches. Switches are returned as they are.
Expr as_switches(const Expr& x);

inline Expr operator+(const Expr& x, const Expr& y) { return binary(BinaryOp::add, x, y); }
inline Expr operator-(const Expr& x, const Expr& y) { return binary(BinaryOp::subtract, x, y); }
inline Expr operator*(const Expr& x, const Expr& y) { return binary(BinaryOp::multiply, x, y); }
inline Expr operator/(const Expr& x, const Expr& y) { return binary(BinaryOp::divide, x, y); }
inline Expr operator+(const Expr& x, float y) { return x + scalar(*x.graph, y); }
inline Expr operator-(const Expr& x, float y) { return x - scalar(*x.graph, y); }
inline Expr operator*(const Expr& x, float y) { return x * scalar(*x.graph, y); }
inline Expr operator/(const Expr& x, float y) { return x / scalar(*x.graph, y); }
inline Expr operator-(float x, const Expr& y) { return scalar(*y.graph, x) - y; }
inline Expr operator/(float x, const Expr& y) { return scalar(*y.graph, x) / y; }

/// 1 where x is above the threshold, and 0 elsewhere.
Expr above(const Expr& x, float threshold);
Expr zero_unless(const Expr& x, const Expr& condition);
Expr celu(const Expr& x, float alpha);
/// x sigmoid(beta x).
Expr swish(const Expr& x, float beta);
Expr softsign(const Expr& x);
/// Brings whole numbers into the range of an integer type of at most 16 bits, as overflow does.
Expr wrapped(const Expr& x, int bits, bool is_signed);

/// Shapes a vector so that it broadcasts along `axis` of an array of `rank` axes.
Expr along_axis(const Expr& vector, int64_t axis, int rank);
/// (x - mean) / sqrt(variance + epsilon) * scale + offset, as one multiply and one add. The four
/// statistics must broadcast against x.
Expr batch_normalization(const Expr& x, const Expr& mean, const Expr& variance, const Expr& scale,
                         const Expr& offset, float epsilon);

// Across axes

/// argmax and argmin take one axis, and give the first best position.
Expr reduce(ReduceOp op, const Expr& x, const Axes& axes, bool keep_axes);
Expr softmax(const Expr& x, int64_t axis);
Expr log_softmax(const Expr& x, int64_t axis);
/// (x - mean) / sqrt(variance + epsilon), with the mean and variance taken over `axes`.
Expr standardize(const Expr& x, const Axes& axes, float epsilon);
/// numpy.matmul. With a constant matrix on the right it is a dense layer.
Expr matmul(const Expr& a, const Expr& b);

// Windows. `x` is (batch, spatial..., channels): for a channels-first model, move the axis there
// and back, which costs nothing.

/// The kernel is (spatial..., in / groups, out), and sets the window's sizes.
Expr convolution(const Expr& x, const Expr& kernel, Window window, int64_t groups = 1);
/// The adjoint of `convolution` with the same kernel and window, so the kernel is
/// (spatial..., out / groups, in). Output padding is negative end padding.
Expr transposed_convolution(const Expr& x, const Expr& kernel, Window window, int64_t groups = 1);
Expr average_pool(const Expr& x, const Window& window, bool count_padding = false);
Expr max_pool(const Expr& x, const Window& window);

/// Switches number the positions of the unpooled array: each is the sum of its coordinates times
/// these strides, given for (batch, spatial..., channels). A stride of 0 leaves that axis out.
using SwitchStrides = Shape;
/// PyTorch's numbering: row-major over the spatial axes of one channel.
SwitchStrides plane_numbering(const Shape& unpooled);
/// Where each window's first maximum is, as int32.
Expr max_pool_switches(const Expr& x, const Window& window, SwitchStrides numbering);
/// Puts each value where its switch says, in zeros of shape `unpooled`. `window` is the pooling's:
/// it bounds receptive fields. A switch out of range is an error when the graph runs.
Expr max_unpool(const Expr& x, const Expr& switches, const Window& window, const Shape& unpooled,
                SwitchStrides numbering);

/// Which part of a channel number says where in the block a value goes.
enum class BlockOrder {
  block_major,    // TensorFlow, and ONNX's DCR
  channel_major,  // PyTorch, and ONNX's CRD
};
/// Pixel shuffle, with one factor for each spatial axis.
Expr depth_to_space(const Expr& x, const Shape& factors, BlockOrder order);
Expr space_to_depth(const Expr& x, const Shape& factors, BlockOrder order);

}  // namespace cnnscope::build
