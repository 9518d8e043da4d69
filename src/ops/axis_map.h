#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/box.h"
#include "core/window.h"
#include "kernels/resample.h"

namespace cnnscope {

/// A linear map along one axis: each output position is a weighted sum of a few input positions.
/// Resizing, average pooling, gathering, repeating and mirrored padding are all such maps, and the
/// adjoint of each is the same table transposed.
struct AxisMap {
  int axis = 0;
  int64_t input_extent = 0;
  kernels::TapTable table;
  /// What an output position would read on an endless axis. Optional: it lets receptive fields
  /// reach into the padding.
  std::function<Interval(int64_t)> reach;

  int64_t output_extent() const { return table.outputs(); }
  AxisMap transposed() const;
  /// Only `count` outputs, from `first` on. Those that this map lacks have no taps.
  AxisMap window(int64_t first, int64_t count) const;
  Interval reads(Interval outputs) const;
};

enum class PadMode { reflect, symmetric, edge, wrap };

/// output[i] = input[indices[i]]. Negative indices count from the end.
AxisMap gather_map(int axis, int64_t extent, const std::vector<int64_t>& indices);
/// Each position `times` times in a row: nearest-neighbour up-sampling.
AxisMap repeat_map(int axis, int64_t extent, int64_t times);
AxisMap pad_map(int axis, int64_t extent, int64_t before, int64_t after, PadMode mode);
AxisMap average_map(int axis, int64_t extent, const WindowAxis& window, bool count_padding);

/// Throws past the limit on the length of a mapped axis.
void check_mapped_extent(int64_t extent);
/// Throws past the limit on the size of one table.
void check_tap_count(int64_t outputs, double taps_each);

}  // namespace cnnscope
