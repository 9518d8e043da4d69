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
  LineTaps(std::span<const AxisMap> maps, const Site& site) {
    const Shape strides = strides_of(site.inputs[0]);
    for (int axis = maps.back().axis - 1; axis >= 0; --axis) {
      const auto map = std::ranges::find(maps, axis, &AxisMap::axis);
      if (map == maps.end() && site.output[axis] == 1) continue;
      axes_.push_back(
          {site.output[axis], strides[axis], map == maps.end() ? nullptr : &map->table});
    }
  }

  void find(int64_t line, std::vector<kernels::Tap>& taps) const {
    taps.assign(1, {0, 1});
    for (const Axis& axis : axes_) {
      const kernels::Tap unmapped{line % axis.extent, 1};
      line /= axis.extent;
      const auto along = axis.table ? (*axis.table)[unmapped.index] : std::span(&unmapped, 1);
      const size_t inner = taps.size();
      taps.resize(inner * along.size());
      // Backwards, because the first run is also the source.
      for (size_t i = along.size(); i-- > 0;) {
        for (size_t j = 0; j < inner; ++j) {
          taps[i * inner + j] = {taps[j].index + along[i].index * axis.stride,
                                 taps[j].weight * along[i].weight};
        }
      }
    }
  }

 private:
  struct Axis {
    int64_t extent;
    int64_t stride;
    const kernels::TapTable* table;
  };
  /// From the last to the first.
  std::vector<Axis> axes_;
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

Kernel Resample::prepare(const Site& site, std::span<const ConstantPtr>, Usage) const {
  return [this, line_taps = LineTaps(maps_, site)](auto inputs, auto, Tensor& out) {
    const Tensor& x = inputs[0];
    const AxisMap& last = maps_.back();
    const int64_t width = element_count(x.shape(), last.axis + 1, x.rank());
    const int64_t in_length = last.input_extent * width;
    const int64_t out_length = last.output_extent() * width;
    const int64_t lines = out.size() / out_length;
    parallel_ranges(lines, std::max(x.size(), out.size()) / lines, [&](int64_t begin, int64_t end) {
      std::vector<kernels::Tap> taps;
      Tensor blended;
      int64_t previous = -1;
      for (int64_t line = begin; line < end; ++line) {
        line_taps.find(line, taps);
        float* to = out.data() + line * out_length;
        if (taps.empty()) {
          std::fill_n(to, out_length, 0.F);
          previous = -1;
        } else if (taps.size() != 1 || taps[0].weight != 1) {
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
