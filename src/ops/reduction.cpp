#include "ops/reduction.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"
#include "kernels/elementwise.h"
#include "kernels/reduce.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/strided.h"

namespace cnnscope::prim {
namespace {

bool finds_position(ReduceOp op) { return op == ReduceOp::argmax || op == ReduceOp::argmin; }

/// Reduces the middle axis of (outer, length, inner).
Tensor reduce_middle(ReduceOp op, const Tensor& x, int64_t outer, int64_t length, int64_t inner) {
  // Long axes go in blocks, and then the blocks' results do. That keeps sums of millions accurate,
  // and gives threads work that does not depend on how many there are.
  const int64_t block = finds_position(op) ? length : inner == 1 ? 2048 : 128;
  const int64_t blocks = ceil_div(length, block);
  Tensor partial(Shape{outer, blocks, inner});
  parallel_ranges(outer * blocks, std::min(block, length) * inner, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t first = index % blocks * block;
      kernels::reduce_columns(op, x.data() + (index / blocks * length + first) * inner,
                              std::min(block, length - first), inner,
                              partial.data() + index * inner);
    }
  });
  return blocks == 1 ? partial : reduce_middle(op, partial, outer, blocks, inner);
}

Shape with_last_axis(const Shape& shape) {
  if (shape.empty()) fail("a value with no axes cannot be normalised");
  return shape;
}

Box with_whole_last_axis(Box box) {
  box.back() = Interval::all();
  return box;
}

ValueId combine(Backward& backward, BinaryOp op, ValueId x, ValueId y) {
  return backward.apply<Binary>({x, y}, op);
}

ValueId reduce_last(Backward& backward, ReduceOp op, ValueId x) {
  return backward.apply<Reduce>({x}, op, Axes{rank_of(backward.site.output) - 1});
}

}  // namespace

float result_of_nothing(ReduceOp op) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (op == ReduceOp::maximum || op == ReduceOp::minimum) {
    return op == ReduceOp::maximum ? -kInfinity : kInfinity;
  }
  if (op == ReduceOp::mean) return std::numeric_limits<float>::quiet_NaN();
  return op == ReduceOp::product ? 1 : 0;
}

Reduce::Reduce(ReduceOp op, Axes axes) : op_(op), axes_(std::move(axes)) {
  std::sort(axes_.begin(), axes_.end());
  axes_.erase(std::unique(axes_.begin(), axes_.end()), axes_.end());
  if (finds_position(op) && axes_.size() != 1) fail("argmax and argmin take exactly one axis");
}

Shape Reduce::output_shape(std::span<const Shape> inputs) const {
  Shape output = inputs[0];
  for (const int axis : axes_) output[axis] = 1;
  return output;
}

Kernel Reduce::prepare(const Site&, std::span<const ConstantPtr>, Usage) const {
  return [this](auto inputs, auto, Tensor& out) {
    Tensor x = inputs[0];
    if (x.size() == 0) return fill(out, result_of_nothing(op_));
    Shape shape = x.shape();
    for (size_t i = 0; i < axes_.size();) {
      const int begin = axes_[i];
      int end = begin;
      for (; i < axes_.size() && axes_[i] == end; ++i) ++end;
      x = reduce_middle(op_, x, element_count(shape, 0, begin), element_count(shape, begin, end),
                        element_count(shape, end, rank_of(shape)));
      std::fill(shape.begin() + begin, shape.begin() + end, 1);
    }
    const int64_t terms = op_ == ReduceOp::mean ? inputs[0].size() / out.size() : 1;
    const auto divisor = static_cast<float>(terms);
    kernels::apply_binary(BinaryOp::divide, {x.data()}, {&divisor, true}, out.size(), out.data());
  };
}

std::optional<ValueId> Reduce::gradient(Backward& backward, int) const {
  using enum BinaryOp;
  const Shape& shape = backward.site.inputs[0];
  const ValueId x = backward.inputs[0];
  ValueId g = backward.incoming;
  const auto total = [&](ReduceOp op, ValueId v) { return backward.apply<Reduce>({v}, op, axes_); };
  switch (op_) {
    case ReduceOp::mean: {
      const int64_t terms =
          element_count(shape) / std::max<int64_t>(element_count(backward.site.output), 1);
      g = combine(backward, divide, g, backward.scalar(static_cast<float>(terms)));
      [[fallthrough]];
    }
    case ReduceOp::sum:
      return backward.apply<Broadcast>({g}, shape);
    case ReduceOp::maximum:
    case ReduceOp::minimum: {
      // Ties share it equally, as in TensorFlow and in PyTorch's amax.
      const ValueId chosen = combine(backward, equal, x, backward.output);
      return combine(backward, multiply, chosen,
                     combine(backward, divide, g, total(ReduceOp::sum, chosen)));
    }
    case ReduceOp::product: {
      // The product of the others: of the non-zero ones, provided that no other is zero.
      const ValueId is_zero = combine(backward, equal, x, backward.scalar(0));
      const ValueId safe = combine(backward, add, x, is_zero);
      const ValueId others = combine(backward, divide, total(ReduceOp::product, safe), safe);
      return combine(backward, keep_if, combine(backward, multiply, others, g),
                     combine(backward, equal, total(ReduceOp::sum, is_zero), is_zero));
    }
    case ReduceOp::argmax:
    case ReduceOp::argmin:
      break;
  }
  return {};
}

Box Reduce::reads(const Site&, int, const Box& box) const {
  Box result = box;
  for (const int axis : axes_) result[axis] = Interval::all();
  return result;
}

Shape Softmax::output_shape(std::span<const Shape> inputs) const {
  return with_last_axis(inputs[0]);
}

Kernel Softmax::prepare(const Site&, std::span<const ConstantPtr>, Usage) const {
  return [this](auto inputs, auto, Tensor& out) {
    const int64_t columns = out.shape().back();
    parallel_ranges(out.size() / columns, 4 * columns, [&](int64_t begin, int64_t end) {
      kernels::softmax_rows(inputs[0].data() + begin * columns, end - begin, columns, logarithm_,
                            out.data() + begin * columns);
    });
  };
}

std::optional<ValueId> Softmax::gradient(Backward& backward, int) const {
  using enum BinaryOp;
  // For the logarithm it is g - p sum(g); otherwise the same with g p in place of g.
  const ValueId p = logarithm_
                        ? backward.apply<Unary>({backward.output}, UnaryFunction{UnaryOp::exp})
                        : backward.output;
  const ValueId g =
      logarithm_ ? backward.incoming : combine(backward, multiply, backward.incoming, p);
  return combine(backward, subtract, g,
                 combine(backward, multiply, p, reduce_last(backward, ReduceOp::sum, g)));
}

Box Softmax::reads(const Site&, int, const Box& box) const { return with_whole_last_axis(box); }

Shape Standardize::output_shape(std::span<const Shape> inputs) const {
  return with_last_axis(inputs[0]);
}

Kernel Standardize::prepare(const Site&, std::span<const ConstantPtr>, Usage) const {
  return [this](auto inputs, auto epilogue, Tensor&) {
    const int64_t columns = inputs[0].shape().back();
    parallel_ranges(inputs[0].size() / columns, 2 * columns, [&](int64_t begin, int64_t end) {
      kernels::standardize_rows(inputs[0].data(), begin, end, columns, epsilon_, epilogue);
    });
  };
}

std::optional<WindowAxis> Standardize::row_window(const Site&, Usage) const { return WindowAxis{}; }

StripKernel Standardize::prepare_strips(const Site& site, std::span<const ConstantPtr>,
                                        Usage) const {
  return [this, shape = site.output](auto inputs, auto strip, auto epilogue) {
    const int64_t count = strip.output_rows * element_count(shape, 2, rank_of(shape) - 1);
    kernels::standardize_rows(inputs[0], 0, count, shape.back(), epsilon_, epilogue);
  };
}

std::optional<ValueId> Standardize::gradient(Backward& backward, int) const {
  using enum BinaryOp;
  // With y the output: (g - mean(g) - y mean(g y)) / sqrt(variance + epsilon).
  const auto mean = [&](ValueId v) { return reduce_last(backward, ReduceOp::mean, v); };
  const auto times = [&](ValueId a, ValueId b) { return combine(backward, multiply, a, b); };
  const auto centred = [&](ValueId v) { return combine(backward, subtract, v, mean(v)); };
  const ValueId x = centred(backward.inputs[0]);
  const ValueId y = backward.output;
  const ValueId g = backward.incoming;
  const ValueId spread =
      backward.apply<Unary>({combine(backward, add, mean(times(x, x)), backward.scalar(epsilon_))},
                            UnaryFunction{UnaryOp::sqrt});
  return combine(backward, divide,
                 combine(backward, subtract, centred(g), times(y, mean(times(g, y)))), spread);
}

Box Standardize::reads(const Site&, int, const Box& box) const { return with_whole_last_axis(box); }

ValueId summed_to_input(Backward& backward, ValueId gradient, int input) {
  const Shape& from = backward.site.output;
  const Shape& to = backward.site.inputs[input];
  const int missing = rank_of(from) - rank_of(to);
  Axes axes;
  for (int axis = 0; axis < rank_of(from); ++axis) {
    if (from[axis] != (axis < missing ? 1 : to[axis - missing])) axes.push_back(axis);
  }
  if (!axes.empty()) gradient = backward.apply<Reduce>({gradient}, ReduceOp::sum, axes);
  return missing == 0 ? gradient : backward.apply<Reshape>({gradient}, to);
}

}  // namespace cnnscope::prim
