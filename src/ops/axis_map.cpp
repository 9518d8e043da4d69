#include "ops/axis_map.h"

#include <algorithm>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/shape.h"

namespace cnnscope {
namespace {

/// A map whose output position i copies input position source(i).
template <class Source>
AxisMap copying_map(int axis, int64_t extent, int64_t outputs, const Source& source) {
  check_mapped_extent(outputs);
  AxisMap map{axis, extent};
  for (int64_t i = 0; i < outputs; ++i) {
    map.table.add(source(i), 1);
    map.table.finish_output();
  }
  return map;
}

int64_t padded_position(int64_t position, int64_t extent, PadMode mode) {
  if (mode == PadMode::edge || extent == 1) return std::clamp<int64_t>(position, 0, extent - 1);
  const int64_t period =
      mode == PadMode::wrap ? extent : 2 * extent - (mode == PadMode::reflect ? 2 : 0);
  position -= floor_div(position, period) * period;
  if (position < extent) return position;
  return period - position - (mode == PadMode::symmetric ? 1 : 0);
}

}  // namespace

void check_mapped_extent(int64_t extent) {
  if (extent < 0 || extent > limits::kSpatialExtent) {
    fail<LimitError>("an axis of {} positions is outside the limits of 0 to {}", extent,
                     limits::kSpatialExtent);
  }
}

AxisMap AxisMap::transposed() const {
  check_mapped_extent(input_extent);
  std::vector<std::vector<kernels::Tap>> readers(input_extent);
  for (int64_t output = 0; output < output_extent(); ++output) {
    for (const kernels::Tap& tap : table[output])
      readers[tap.index].push_back({output, tap.weight});
  }
  AxisMap adjoint{axis, output_extent()};
  for (const auto& taps : readers) {
    for (const kernels::Tap& tap : taps) adjoint.table.add(tap.index, tap.weight);
    adjoint.table.finish_output();
  }
  return adjoint;
}

AxisMap AxisMap::window(int64_t first, int64_t count) const {
  AxisMap part{axis, input_extent};
  for (int64_t i = first; i < first + count; ++i) {
    if (i >= 0 && i < output_extent()) {
      for (const kernels::Tap& tap : table[i]) part.table.add(tap.index, tap.weight);
    }
    part.table.finish_output();
  }
  return part;
}

Interval AxisMap::reads(Interval outputs) const {
  return outputs.mapped([&](Interval wanted) {
    Interval read = reach ? reach(wanted.first).joined(reach(wanted.last)) : Interval{};
    const Interval inside = wanted.clipped(output_extent());
    for (int64_t output = inside.first; output <= inside.last; ++output) {
      for (const kernels::Tap& tap : table[output]) read = read.joined({tap.index, tap.index});
    }
    return read;
  });
}

AxisMap gather_map(int axis, int64_t extent, const std::vector<int64_t>& indices) {
  return copying_map(axis, extent, std::ssize(indices), [&](int64_t i) {
    if (indices[i] < -extent || indices[i] >= extent) {
      fail("index {} is outside an axis of {}", indices[i], extent);
    }
    return indices[i] < 0 ? indices[i] + extent : indices[i];
  });
}

AxisMap repeat_map(int axis, int64_t extent, int64_t times) {
  if (times < 1) fail("a factor must be at least 1, not {}", times);
  check_mapped_extent(times);
  AxisMap map = copying_map(axis, extent, extent * times, [&](int64_t i) { return i / times; });
  map.reach = [times](int64_t i) { return Interval{floor_div(i, times), floor_div(i, times)}; };
  return map;
}

AxisMap pad_map(int axis, int64_t extent, int64_t before, int64_t after, PadMode mode) {
  if (extent == 0) fail("an empty axis has no values to pad with");
  for (const int64_t amount : {before, after}) {
    check_mapped_extent(amount < 0 ? -(amount + 1) : amount);
  }
  AxisMap map = copying_map(axis, extent, before + extent + after,
                            [&](int64_t i) { return padded_position(i - before, extent, mode); });
  map.reach = [before](int64_t i) { return Interval{i - before, i - before}; };
  return map;
}

AxisMap average_map(int axis, int64_t extent, const WindowAxis& window, bool count_padding) {
  const int64_t outputs = window.output_extent(extent);
  check_mapped_extent(outputs);
  check_tap_count(outputs, std::min(window.size, extent));
  AxisMap map{axis, extent};
  for (int64_t output = 0; output < outputs; ++output) {
    const int64_t start = window.start(output);
    const auto taps_before = [&](int64_t position) {
      return std::clamp<int64_t>(ceil_div(position - start, window.dilation), 0, window.size);
    };
    const int64_t first = taps_before(0);
    const int64_t last = taps_before(extent);
    // What `ceil` adds beyond the padding is never counted.
    const int64_t counted = count_padding ? taps_before(extent + window.pad_end) : last - first;
    for (int64_t tap = first; tap < last; ++tap) {
      map.table.add(start + tap * window.dilation, 1.F / counted);
    }
    map.table.finish_output();
  }
  map.reach = [window](int64_t i) { return window.reads({i, i}); };
  return map;
}

void check_tap_count(int64_t outputs, double taps_each) {
  constexpr int64_t kMostTaps = 4 * limits::kSpatialExtent;
  if (!(outputs * taps_each <= kMostTaps)) {
    fail<LimitError>(
        "{} positions with {:.0f} taps each are past the limit of {} taps along one axis", outputs,
        taps_each, kMostTaps);
  }
}

}  // namespace cnnscope
