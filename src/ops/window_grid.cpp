#include "ops/window_grid.h"

#include "core/error.h"
#include "core/shape.h"

namespace cnnscope::prim {
namespace {

/// Kernels keep a pointer for each tap, and a phase for each remainder of the strides.
constexpr int64_t kMostTaps = int64_t{1} << 24;
constexpr int64_t kMostPhases = int64_t{1} << 16;

}  // namespace

Phase forward_phase(const Window& window, const Shape& input, const Shape& output) {
  Phase phase;
  if (window.empty()) {
    kernels::GridAxis& axis = phase.grid.axes[2];
    axis.input = axis.output = axis.count = element_count(input, 0, rank_of(input) - 1);
    return phase;
  }
  phase.grid.batch = input[0];
  for (size_t i = 0; i < window.size(); ++i) {
    if (phase.grid.taps() * window[i].size > kMostTaps) {
      fail("a window is past the limit of {} taps", kMostTaps);
    }
    const size_t slot = 3 - window.size() + i;
    kernels::GridAxis& axis = phase.grid.axes[slot];
    axis = {input[i + 1], output[i + 1], output[i + 1], window[i].stride, 0, 1, {}};
    phase.taps[slot].clear();
    for (int64_t tap = 0; tap < window[i].size; ++tap) {
      axis.offsets.push_back(window[i].start(0) + tap * window[i].dilation);
      phase.taps[slot].push_back(tap);
    }
  }
  return phase;
}

std::vector<Phase> transposed_phases(const Window& window, const Shape& input,
                                     const Shape& output) {
  if (window.empty()) return {forward_phase(window, input, output)};
  std::vector<Phase> phases(1);
  phases[0].grid.batch = input[0];
  for (size_t i = 0; i < window.size(); ++i) {
    const size_t slot = 3 - window.size() + i;
    const WindowAxis& along = window[i];
    const int64_t extent = output[i + 1];
    const int64_t remainders = std::min(along.stride, extent);
    if (std::ssize(phases) * remainders > kMostPhases) {
      fail("the strides of a transposed convolution multiply to more than {}", kMostPhases);
    }
    std::vector<Phase> split;
    for (Phase phase : phases) {
      for (int64_t first = 0; first < remainders; ++first) {
        kernels::GridAxis& axis = phase.grid.axes[slot];
        axis = {input[i + 1], extent, ceil_div(extent - first, along.stride), 1, first,
                along.stride, {}};
        phase.taps[slot].clear();
        for (int64_t tap = along.size - 1; tap >= 0; --tap) {
          const int64_t distance = first + along.pad_begin - tap * along.dilation;
          if (distance % along.stride != 0) continue;
          axis.offsets.push_back(distance / along.stride);
          phase.taps[slot].push_back(tap);
        }
        split.push_back(phase);
      }
    }
    phases = std::move(split);
  }
  return phases;
}

kernels::Grid strip_grid(kernels::Grid grid, size_t spatial, int64_t row_positions,
                         const Strip& strip) {
  grid.batch = 1;
  kernels::GridAxis& axis = grid.axes[spatial == 0 ? 2 : 3 - spatial];
  axis.input = strip.input_rows * (spatial == 0 ? row_positions : 1);
  axis.output = axis.count = strip.output_rows * (spatial == 0 ? row_positions : 1);
  const int64_t shift = axis.offsets[0] + strip.padding;
  for (int64_t& offset : axis.offsets) offset -= shift;
  return grid;
}

}  // namespace cnnscope::prim
