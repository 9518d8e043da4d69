#include "ops/indexing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/strided.h"

namespace cnnscope::prim {
namespace {

void check_indexable(int64_t extent) {
  constexpr int64_t kExactIndices = int64_t{1} << 24;
  if (extent > kExactIndices) {
    fail<LimitError>("an axis of {} is past the limit of {} for indices that the model computes",
                     extent, kExactIndices);
  }
}

/// Pairs each place in a gather's result with the place in the data that its index names.
class IndexedPlaces {
 public:
  IndexedPlaces(const Site& site, int axis) : extent_(site.inputs[0][axis]) {
    const Shape& data = site.inputs[0];
    const Shape shape = gathered_shape(data, site.inputs[1], axis);
    Shape strides = strides_of(data);
    stride_ = strides[axis];
    for (int i = 0; i < rank_of(data); ++i) {
      if (i == axis || data[i] == 1) strides[i] = 0;
    }
    loop_ = StridedLoop{shape, broadcast_strides(site.inputs[1], shape), strides}.simplified();
  }

  /// Calls visit(place in the result, place in the data) for the places [begin, end), in order.
  template <class Visit>
  void operator()(const float* indices, int64_t begin, int64_t end, const Visit& visit) const {
    const std::span<const int64_t> rows(loop_.shape.data(), loop_.shape.size() - 1);
    const int64_t columns = loop_.shape.back();
    const int64_t index_step = loop_.first.back();
    const int64_t data_step = loop_.second.back();
    while (begin < end) {
      const float* index = indices + offset_of(begin / columns, rows, loop_.first);
      const int64_t row = offset_of(begin / columns, rows, loop_.second);
      const int64_t shared = place(*index);
      for (int64_t column = begin % columns; column < columns && begin < end; ++column) {
        const int64_t along = index_step == 0 ? shared : place(index[column * index_step]);
        visit(begin++, row + along + column * data_step);
      }
    }
  }

 private:
  int64_t place(float index) const {
    const auto extent = static_cast<float>(extent_);
    if (!(index >= -extent && index < extent)) {
      fail("the model computes the index {} for an axis of {}. Check its inputs' values", index,
           extent_);
    }
    const auto whole = static_cast<int64_t>(index);
    return (whole < 0 ? whole + extent_ : whole) * stride_;
  }

  int64_t extent_;
  int64_t stride_;
  StridedLoop loop_;
};

Box with_whole_axis(Box box, int axis) {
  box[axis] = Interval::all();
  return box;
}

}  // namespace

Shape gathered_shape(const Shape& data, const Shape& indices, int axis) {
  bool fits = data.size() == indices.size();
  Shape shape = indices;
  for (int i = 0; fits && i < rank_of(data); ++i) {
    if (i == axis || data[i] == 1) continue;
    fits = indices[i] == 1 || indices[i] == data[i];
    shape[i] = data[i];
  }
  if (!fits) {
    fail("indices of shape {} do not suit data of shape {}", to_string(indices), to_string(data));
  }
  return shape;
}

Shape TopIndices::output_shape(std::span<const Shape> inputs) const {
  Shape shape = inputs[0];
  check_indexable(shape[axis_]);
  if (count_ < 0 || count_ > shape[axis_]) {
    fail("cannot take the best {} of {} values", count_, shape[axis_]);
  }
  shape[axis_] = count_;
  return shape;
}

Kernel TopIndices::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  const int64_t extent = site.inputs[0][axis_];
  const int64_t stride = strides_of(site.output)[axis_];
  return [this, extent, stride](auto inputs, auto, Tensor& out) {
    parallel_ranges(out.size() / count_, extent, [&](int64_t begin, int64_t end) {
      std::vector<int32_t> order(extent);
      for (int64_t line = begin; line < end; ++line) {
        const float* x = inputs[0].data() + line / stride * extent * stride + line % stride;
        const auto exceeds = [&](int32_t i, int32_t j) {
          return !(x[i * stride] <= x[j * stride]) && !std::isnan(x[j * stride]);
        };
        std::iota(order.begin(), order.end(), 0);
        std::partial_sort(order.begin(), order.begin() + count_, order.end(), [&](auto i, auto j) {
          return exceeds(i, j) ? largest_ : exceeds(j, i) ? !largest_ : i < j;
        });
        float* to = out.data() + line / stride * count_ * stride + line % stride;
        for (int64_t i = 0; i < count_; ++i) to[i * stride] = static_cast<float>(order[i]);
      }
    });
  };
}

std::optional<ValueId> TopIndices::gradient(Backward&, int) const { return {}; }

Box TopIndices::reads(const Site&, int, const Box& box) const {
  return with_whole_axis(box, axis_);
}

Shape Gather::output_shape(std::span<const Shape> inputs) const {
  check_indexable(inputs[0][axis_]);
  return gathered_shape(inputs[0], inputs[1], axis_);
}

Kernel Gather::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  return [places = IndexedPlaces(site, axis_)](auto inputs, auto, Tensor& out) {
    const float* from = inputs[0].data();
    float* to = out.data();
    parallel_ranges(out.size(), 1, [&](int64_t begin, int64_t end) {
      places(inputs[1].data(), begin, end, [=](int64_t i, int64_t at) { to[i] = from[at]; });
    });
  };
}

std::optional<ValueId> Gather::gradient(Backward& backward, int input) const {
  if (input != 0) return {};
  // Unlike a constant, these zeros are freed once they have been used.
  const ValueId zeros =
      backward.apply<Binary>({backward.inputs[0], backward.scalar(0)}, BinaryOp::keep_if);
  return backward.apply<Scatter>({zeros, backward.inputs[1], backward.incoming}, axis_,
                                 BinaryOp::add);
}

Box Gather::reads(const Site& site, int input, const Box& box) const {
  const Box read = broadcast_reads(site.inputs[input], site.output, box);
  return input == 0 ? with_whole_axis(read, axis_) : read;
}

Shape Scatter::output_shape(std::span<const Shape> inputs) const {
  if (inputs[2] != Gather(axis_).output_shape(inputs)) {
    fail("updates of shape {} do not suit indices of shape {}", to_string(inputs[2]),
         to_string(inputs[1]));
  }
  using enum BinaryOp;
  const BinaryOp op = combine_.value_or(add);
  if (op != add && op != multiply && op != maximum && op != minimum) {
    fail("a scatter can only add, multiply, or keep the larger or the smaller value");
  }
  return inputs[0];
}

Kernel Scatter::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  return [this, places = IndexedPlaces(site, axis_)](auto inputs, auto, Tensor& out) {
    const float* updates = inputs[2].data();
    float* to = out.data();
    std::copy_n(inputs[0].data(), out.size(), to);
    // On one thread, as several updates may meet in one place.
    const auto scatter = [&](const auto& combined) {
      places(inputs[1].data(), 0, inputs[2].size(),
             [&](int64_t i, int64_t at) { to[at] = combined(to[at], updates[i]); });
    };
    if (!combine_) return scatter([](float, float y) { return y; });
    if (combine_ == BinaryOp::add) return scatter([](float x, float y) { return x + y; });
    if (combine_ == BinaryOp::multiply) return scatter([](float x, float y) { return x * y; });
    const bool larger = combine_ == BinaryOp::maximum;
    scatter([=](float x, float y) { return (larger ? y > x : y < x) || std::isnan(y) ? y : x; });
  };
}

std::optional<ValueId> Scatter::gradient(Backward& backward, int input) const {
  using enum BinaryOp;
  if (input == 1) return {};
  const ValueId data = backward.inputs[0];
  const ValueId indices = backward.inputs[1];
  const ValueId updates = backward.inputs[2];
  const ValueId g = backward.incoming;
  const ValueId zero = backward.scalar(0);
  const auto apply = [&](BinaryOp op, ValueId a, ValueId b) {
    return backward.apply<Binary>({a, b}, op);
  };
  const auto gather = [&](ValueId from) { return backward.apply<Gather>({from, indices}, axis_); };
  const auto scatter = [&](ValueId into, ValueId values, std::optional<BinaryOp> op) {
    return backward.apply<Scatter>({into, indices, values}, axis_, op);
  };
  if (!combine_) return input == 0 ? scatter(g, apply(keep_if, updates, zero), {}) : gather(g);
  if (combine_ == add) return input == 0 ? g : gather(g);
  if (combine_ == multiply) {
    if (input == 0) return scatter(g, updates, multiply);
    // The product of the other factors, found without dividing by zero.
    const ValueId is_zero = apply(equal, updates, zero);
    const ValueId factors = apply(add, updates, is_zero);
    const ValueId zeros_met = gather(scatter(apply(keep_if, data, zero), is_zero, add));
    const ValueId product = gather(apply(multiply, g, scatter(data, factors, multiply)));
    return apply(keep_if, apply(divide, product, factors), apply(equal, zeros_met, is_zero));
  }
  // Values that tie for the largest or smallest share the gradient, as in PyTorch.
  const ValueId kept = apply(equal, data, backward.output);
  const ValueId won = apply(equal, updates, gather(backward.output));
  const ValueId share = apply(divide, g, scatter(kept, won, add));
  return input == 0 ? apply(keep_if, share, kept) : apply(keep_if, gather(share), won);
}

Box Scatter::reads(const Site& site, int input, const Box& box) const {
  if (input == 0) return box;
  Box read = broadcast_reads(site.inputs[input], site.output, box);
  for (int i = 0; i < rank_of(site.output); ++i) {
    if (i == axis_ || site.inputs[input][i] > site.output[i]) read[i] = Interval::all();
  }
  return read;
}

}  // namespace cnnscope::prim
