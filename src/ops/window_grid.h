#pragma once

#include <array>
#include <vector>

#include "core/window.h"
#include "kernels/grid.h"
#include "ops/primitive.h"

namespace cnnscope::prim {

/// A grid, and for each of its axes the window's taps that its offsets stand for.
struct Phase {
  kernels::Grid grid;
  std::array<std::vector<int64_t>, 3> taps = {{{0}, {0}, {0}}};
};

/// With no spatial axes, every axis but the last counts as a position.
Phase forward_phase(const Window& window, const Shape& input, const Shape& output);

/// The adjoint as dense sub-convolutions: outputs with the same remainder by the stride use the
/// same taps, so no zeros are ever multiplied.
std::vector<Phase> transposed_phases(const Window& window, const Shape& input, const Shape& output);

/// The forward grid of a strip of an array with `spatial` windowed axes. With none, a row has
/// `row_positions` positions.
kernels::Grid strip_grid(kernels::Grid grid, size_t spatial, int64_t row_positions,
                         const Strip& strip);

}  // namespace cnnscope::prim
