#include "ops/movement.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"
#include "kernels/transpose.h"
#include "ops/reduction.h"
#include "ops/strided.h"

namespace cnnscope::prim {
namespace {

void check_lattice(const Lattice& lattice, const Shape& small, const Shape& large) {
  bool fits = small.size() == large.size();
  for (size_t axis = 0; fits && axis < small.size(); ++axis) {
    const int64_t start = lattice.starts[axis];
    fits = small[axis] == 0 || (start >= 0 && start < large[axis] &&
                                small[axis] - 1 <= (large[axis] - 1 - start) / lattice.steps[axis]);
  }
  if (!fits) {
    fail("{} at {} does not lie inside {}", to_string(small), to_string(lattice.starts),
         to_string(large));
  }
}

int64_t lattice_origin(const Lattice& lattice, const Shape& large) {
  const Shape strides = strides_of(large);
  return std::inner_product(strides.begin(), strides.end(), lattice.starts.begin(), int64_t{0});
}

Shape lattice_strides(const Lattice& lattice, const Shape& large) {
  Shape strides = strides_of(large);
  for (size_t axis = 0; axis < large.size(); ++axis) strides[axis] *= lattice.steps[axis];
  return strides;
}

/// Fills all but the block of shape `inner` at `starts`.
void fill_border(Tensor& out, const Shape& starts, const Shape& inner, float value) {
  const Shape strides = strides_of(out.shape());
  for (int axis = 0; axis < out.rank(); ++axis) {
    const int64_t end = starts[axis] + inner[axis];
    for (const auto& [first, count] :
         {std::pair{int64_t{0}, starts[axis]}, {end, out.shape()[axis] - end}}) {
      Shape slab = out.shape();
      slab[axis] = count;
      StridedCopy(slab, Shape(slab.size(), 0), strides)(&value, out.data() + first * strides[axis]);
    }
  }
}

/// The small array's positions inside `box` of the large one.
Box lattice_points(const Lattice& lattice, Box box) {
  for (size_t axis = 0; axis < box.size(); ++axis) {
    box[axis] = box[axis].mapped([&](Interval i) {
      return Interval{ceil_div(i.first - lattice.starts[axis], lattice.steps[axis]),
                      floor_div(i.last - lattice.starts[axis], lattice.steps[axis])};
    });
  }
  return box;
}

/// Fills a dense output from the input's values at `origin` and these strides.
Kernel copying(const Shape& shape, const Shape& strides, int64_t origin = 0) {
  return [copy = StridedCopy(shape, strides, strides_of(shape)), origin](
             auto inputs, auto, Tensor& out) { copy(inputs[0].data() + origin, out.data()); };
}

/// Joins matrices side by side, whose columns are the axes from the joined one on.
struct Join {
  Join(const Site& site, int axis) : width(element_count(site.output, axis, rank_of(site.output))) {
    for (const Shape& part : site.inputs)
      widths.push_back(element_count(part, axis, rank_of(part)));
  }

  void copy(std::span<const float* const> parts, int64_t begin, int64_t end, float* out) const {
    // All parts of a few rows at a time, so that the output is written once, in order.
    const int64_t block = std::max<int64_t>(2048 / width, 1);
    for (int64_t row = begin; row < end; row += block) {
      float* to = out + row * width;
      for (size_t i = 0; i < parts.size(); to += widths[i++]) {
        kernels::copy_matrix({parts[i] + row * widths[i], widths[i], 1}, std::min(block, end - row),
                             widths[i], to, width);
      }
    }
  }

  int64_t width;
  Shape widths;
};

}  // namespace

std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  int64_t from_size = 1;
  int64_t to_size = 1;
  for (int i = 0, j = 0; i < rank_of(from) || j < rank_of(to);) {
    if (i < rank_of(from) && from[i] == 1) {
      ++i;
    } else if (j < rank_of(to) && to[j] == 1) {
      ++j;
    } else if (from_size <= to_size) {
      if (from_size == to_size) groups.emplace_back();
      groups.back().from.push_back(i);
      from_size *= from[i++];
    } else {
      groups.back().to.push_back(j);
      to_size *= to[j++];
    }
  }
  return groups;
}

Shape Reshape::output_shape(std::span<const Shape> inputs) const {
  if (element_count(inputs[0]) != element_count(shape_)) {
    fail("cannot reshape {} to {}", to_string(inputs[0]), to_string(shape_));
  }
  return shape_;
}

Kernel Reshape::prepare(const Site&, std::span<const ConstantPtr>, Usage) const { return {}; }

std::optional<ValueId> Reshape::gradient(Backward& backward, int) const {
  return backward.apply<Reshape>({backward.incoming}, backward.site.inputs[0]);
}

Box Reshape::reads(const Site& site, int, const Box& box) const {
  const Shape& from = site.inputs[0];
  if (element_count(from) == 0) return Box(from.size());
  Box result(from.size(), Interval{0, 0});
  for (const AxisGroup& group : reshape_groups(from, shape_)) {
    // The group as one flat axis. Only its outermost part can reach into padding.
    Interval flat = box[group.to[0]];
    for (const int axis : std::span(group.to).subspan(1)) {
      const Interval inner = box[axis].clipped(shape_[axis]);
      flat = inner.empty() ? inner : flat.mapped([&](Interval i) {
        return Interval{i.first * shape_[axis] + inner.first, i.last * shape_[axis] + inner.last};
      });
    }
    for (size_t i = group.from.size() - 1; i > 0; --i) {
      const int64_t extent = from[group.from[i]];
      const Interval outer = flat.mapped([&](Interval f) {
        return Interval{floor_div(f.first, extent), floor_div(f.last, extent)};
      });
      result[group.from[i]] = flat.mapped([&](Interval f) {
        if (outer.size() > 1) return Interval{0, extent - 1};
        return Interval{f.first - outer.first * extent, f.last - outer.first * extent};
      });
      flat = outer;
    }
    result[group.from[0]] = flat;
  }
  return result;
}

Shape Transpose::output_shape(std::span<const Shape> inputs) const {
  return permuted(inputs[0], order_);
}

Kernel Transpose::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  return copying(site.output, permuted(strides_of(site.inputs[0]), order_));
}

std::optional<ValueId> Transpose::gradient(Backward& backward, int) const {
  return backward.apply<Transpose>({backward.incoming}, inverse_order(order_));
}

Box Transpose::reads(const Site&, int, const Box& box) const {
  return permuted(box, inverse_order(order_));
}

Box broadcast_reads(const Shape& input, const Shape& output, const Box& box) {
  const int missing = rank_of(output) - rank_of(input);
  Box result(box.begin() + missing, box.end());
  for (int axis = 0; axis < rank_of(input); ++axis) {
    if (input[axis] != output[axis + missing] && !result[axis].empty()) result[axis] = {0, 0};
  }
  return result;
}

Shape Broadcast::output_shape(std::span<const Shape> inputs) const {
  if (broadcast_shapes(inputs[0], shape_) != shape_) {
    fail("cannot broadcast {} to {}", to_string(inputs[0]), to_string(shape_));
  }
  return shape_;
}

Kernel Broadcast::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  return copying(shape_, broadcast_strides(site.inputs[0], shape_));
}

std::optional<ValueId> Broadcast::gradient(Backward& backward, int) const {
  return summed_to_input(backward, backward.incoming, 0);
}

Box Broadcast::reads(const Site& site, int, const Box& box) const {
  return broadcast_reads(site.inputs[0], shape_, box);
}

Shape Slice::output_shape(std::span<const Shape> inputs) const {
  check_lattice(lattice_, shape_, inputs[0]);
  return shape_;
}

Kernel Slice::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  const Shape& large = site.inputs[0];
  return copying(shape_, lattice_strides(lattice_, large), lattice_origin(lattice_, large));
}

std::optional<ValueId> Slice::gradient(Backward& backward, int) const {
  return backward.apply<Pad>({backward.incoming}, lattice_, backward.site.inputs[0]);
}

Box Slice::reads(const Site&, int, const Box& box) const {
  Box result = box;
  for (size_t axis = 0; axis < box.size(); ++axis) {
    result[axis] = box[axis].mapped([&](Interval i) {
      return Interval{lattice_.starts[axis] + i.first * lattice_.steps[axis],
                      lattice_.starts[axis] + i.last * lattice_.steps[axis]};
    });
  }
  return result;
}

Shape Pad::output_shape(std::span<const Shape> inputs) const {
  check_lattice(lattice_, inputs[0], shape_);
  return shape_;
}

Kernel Pad::prepare(const Site&, std::span<const ConstantPtr>, Usage) const {
  return [this](auto inputs, auto, Tensor& out) {
    const Shape& small = inputs[0].shape();
    const bool thin =
        lattice_.steps == Shape(small.size(), 1) && inputs[0].size() > out.size() / 4 * 3;
    if (thin) {
      fill_border(out, lattice_.starts, small, value_);
    } else {
      fill(out, value_);
    }
    if (inputs[0].size() == 0) return;
    StridedCopy(small, strides_of(small), lattice_strides(lattice_, shape_))(
        inputs[0].data(), out.data() + lattice_origin(lattice_, shape_));
  };
}

std::optional<ValueId> Pad::gradient(Backward& backward, int) const {
  return backward.apply<Slice>({backward.incoming}, lattice_, backward.site.inputs[0]);
}

Box Pad::reads(const Site&, int, const Box& box) const { return lattice_points(lattice_, box); }

Shape Concatenate::output_shape(std::span<const Shape> inputs) const {
  Shape output = inputs[0];
  for (const Shape& part : inputs.subspan(1)) {
    Shape expected = inputs[0];
    if (part.size() == expected.size()) expected[axis_] = part[axis_];
    if (part != expected) {
      fail("cannot join shapes {} and {}", to_string(inputs[0]), to_string(part));
    }
    output[axis_] += part[axis_];
  }
  return output;
}

Kernel Concatenate::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  return [join = Join(site, axis_)](auto inputs, auto, Tensor& out) {
    std::vector<const float*> parts;
    parts.reserve(inputs.size());
    for (const Tensor& part : inputs) parts.push_back(part.data());
    parallel_ranges(out.size() / join.width, join.width,
                    [&](int64_t begin, int64_t end) { join.copy(parts, begin, end, out.data()); });
  };
}

std::optional<WindowAxis> Concatenate::row_window(const Site&, Usage) const {
  return axis_ > 1 ? WindowAxis{} : std::optional<WindowAxis>();
}

StripKernel Concatenate::prepare_strips(const Site& site, std::span<const ConstantPtr>,
                                        Usage) const {
  return [join = Join(site, axis_), runs = element_count(site.output, 2, axis_)](
             auto inputs, auto strip, auto epilogue) {
    join.copy(inputs, 0, strip.output_rows * runs, epilogue[0].target);
  };
}

Lattice Concatenate::place_of(const Site& site, int input) const {
  Lattice lattice{Shape(site.output.size(), 0), Shape(site.output.size(), 1)};
  for (int i = 0; i < input; ++i) lattice.starts[axis_] += site.inputs[i][axis_];
  return lattice;
}

std::optional<ValueId> Concatenate::gradient(Backward& backward, int input) const {
  return backward.apply<Slice>({backward.incoming}, place_of(backward.site, input),
                               backward.site.inputs[input]);
}

Box Concatenate::reads(const Site& site, int input, const Box& box) const {
  Box result = lattice_points(place_of(site, input), box);
  if (!result[axis_].is_all()) result[axis_] = result[axis_].clipped(site.inputs[input][axis_]);
  return result;
}

}  // namespace cnnscope::prim
