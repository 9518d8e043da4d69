#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cnnscope/tensor.h"
#include "kernels/epilogue.h"
#include "kernels/grid.h"

namespace cnnscope::kernels {

/// At each position of the grid, each group's outputs are sums over the taps and its inputs.
struct Convolution {
  Grid grid;
  int64_t groups = 1;
  /// Channels in one group.
  int64_t inputs = 1;
  int64_t outputs = 1;

  /// The terms in one sum.
  int64_t depth() const { return grid.taps() * inputs; }
};

/// Weights where they lie, in any layout and at any alignment. Strides count floats.
struct WeightView {
  const std::byte* data = nullptr;
  /// The offset of each of the grid's taps, in row-major order.
  std::vector<int64_t> taps = {0};
  int64_t group_stride = 0;
  int64_t input_stride = 0;
  int64_t output_stride = 1;

  const std::byte* at(int64_t offset) const { return data + offset * sizeof(float); }
};

/// The vectors of the instruction set in use. Packed weights suit only the one they were made for.
struct VectorShape {
  int64_t lanes;
  /// Output channels in one register tile.
  int64_t panel_width;
};
VectorShape vector_shape();

/// All of the current threads, or one where sharing `count` such convolutions would not pay.
int useful_threads(const Convolution& convolution, int64_t count = 1);

/// Weights as panels: for each group and each panel_width outputs, one row for every term.
Tensor pack_panels(const Convolution& convolution, const WeightView& weights);

/// One panel, for outputs [first, first + count) of a group, in rows padded to whole vectors.
void pack_panel(const Convolution& convolution, const WeightView& weights, int64_t group,
                int64_t first, int64_t count, float* panel);

void convolve(const Convolution& convolution, const float* input, const float* panels,
              Epilogue epilogue);

}  // namespace cnnscope::kernels
