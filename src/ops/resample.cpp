#include "ops/resample.h"

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"

namespace cnnscope::prim {
namespace {

/// The arrays are seen as lines along the last mapped axis. This finds the input lines that one
/// output line blends, with their offsets as indices.
class LineTaps {
 public:
  LineTaps(std::span<const AxisMap> maps, const Shape& input, const Shape& output)
      : tables_(maps.back().axis),
        input_strides_(strides_of(input)),
        line_strides_(strides_of({output.begin(), output.begin() + maps.back().axis})) {
    for (const AxisMap& map : maps.first(maps.size() - 1)) tables_[map.axis] = &map.table;
  }

  std::span<const kernels::Tap> of(int64_t line) {
    taps_.assign(1, {0, 1});
    for (size_t axis = 0; axis < tables_.size(); ++axis) {
      const kernels::Tap unmapped{line / line_strides_[axis], 1};
      line %= line_strides_[axis];
      outer_.swap(taps_);
      taps_.clear();
      for (const kernels::Tap& outer : outer_) {
        for (const kernels::Tap& tap :
             tables_[axis] ? (*tables_[axis])[unmapped.index] : std::span(&unmapped, 1)) {
          taps_.push_back(
              {outer.index + tap.index * input_strides_[axis], outer.weight * tap.weight});
        }
      }
    }
    return taps_;
  }

 private:
  std::vector<const kernels::TapTable*> tables_;
  Shape input_strides_;
  Shape line_strides_;
  std::vector<kernels::Tap> taps_;
  std::vector<kernels::Tap> outer_;
};

}  // namespace

Resample::Resample(std::vector<AxisMap> maps) : maps_(std::move(maps)) {
  std::sort(maps_.begin(), maps_.end(),
            [](const AxisMap& a, const AxisMap& b) { return a.axis < b.axis; });
}

Shape Resample::output_shape(std::span<const Shape> inputs) const {
  Shape output = inputs[0];
  int previous = -1;
  for (const AxisMap& map : maps_) {
    if (map.axis == previous) fail("an axis is resampled twice");
    if (output[map.axis] != map.input_extent) {
      fail("an axis of {} was expected in {}", map.input_extent, to_string(inputs[0]));
    }
    output[map.axis] = map.output_extent();
    previous = map.axis;
  }
  return output;
}

Kernel Resample::prepare(const Site&, std::span<const ConstantPtr>, Usage) const {
  return [this](auto inputs, auto, Tensor& out) {
    const Tensor& x = inputs[0];
    const AxisMap& last = maps_.back();
    const int64_t width = element_count(x.shape(), last.axis + 1, x.rank());
    const int64_t in_length = last.input_extent * width;
    const int64_t out_length = last.output_extent() * width;
    const int64_t lines = out.size() / out_length;
    parallel_ranges(lines, std::max(x.size(), out.size()) / lines, [&](int64_t begin, int64_t end) {
      LineTaps line_taps(maps_, x.shape(), out.shape());
      Tensor blended;
      int64_t previous = -1;
      for (int64_t line = begin; line < end; ++line) {
        const auto taps = line_taps.of(line);
        float* to = out.data() + line * out_length;
        if (taps.size() != 1 || taps[0].weight != 1) {
          if (!blended) blended = Tensor(Shape{in_length});
          kernels::blend_rows(x.data(), 1, taps, in_length, blended.data());
          kernels::resample_row(blended.data(), last.table, width, to);
          previous = -1;
        } else if (taps[0].index == previous) {
          std::copy_n(to - out_length, out_length, to);
        } else {
          previous = taps[0].index;
          kernels::resample_row(x.data() + previous, last.table, width, to);
        }
      }
    });
  };
}

std::optional<ValueId> Resample::gradient(Backward& backward, int) const {
  std::vector<AxisMap> adjoints;
  adjoints.reserve(maps_.size());
  for (const AxisMap& map : maps_) adjoints.push_back(map.transposed());
  return backward.apply<Resample>({backward.incoming}, std::move(adjoints));
}

Box Resample::reads(const Site&, int, const Box& box) const {
  Box result = box;
  for (const AxisMap& map : maps_) result[map.axis] = map.reads(box[map.axis]);
  return result;
}

}  // namespace cnnscope::prim
