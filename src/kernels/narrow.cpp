#include "kernels/narrow.h"

#include <algorithm>

#include "core/shape.h"
#include "core/threads.h"
#include "kernels/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/narrow.cpp"
#include <hwy/foreach_target.h>

#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

/// The dot products of R of the tile's rows with V outputs' weights.
template <int R, int V>
HWY_NOINLINE void dot_tile(const GridWalk& walk, int first_row, int64_t run, const float* weights,
                           int64_t depth, float* results) {
  Vec sums[R][V];
  CNNSCOPE_EACH_VECTOR sums[r][v] = zeros();
  const float* const* rows = walk.pointers() + first_row;
  for (int64_t tap = walk.taps(); tap > 0; --tap, rows += kTileRows, weights += run) {
    const auto step = [&](int64_t k, const auto& read) HWY_ATTR {
      Vec inputs[R];
      CNNSCOPE_UNROLL
      for (int r = 0; r < R; ++r) inputs[r] = read(rows[r] + k);
      CNNSCOPE_UNROLL
      for (int v = 0; v < V; ++v) {
        const Vec weight = read(weights + v * depth + k);
        CNNSCOPE_UNROLL
        for (int r = 0; r < R; ++r) sums[r][v] = hn::MulAdd(inputs[r], weight, sums[r][v]);
      }
    };
    int64_t k = 0;
    for (; k + kLanes <= run; k += kLanes)
      step(k, [](const float* from) HWY_ATTR { return load(from); });
    if (k < run) step(k, [&](const float* from) HWY_ATTR { return load_few(from, run - k); });
  }
  CNNSCOPE_EACH_VECTOR results[(first_row + r) * kMostNarrowOutputs + v] = sum_of_lanes(sums[r][v]);
}

void run_narrow(const Convolution& c, const float* input, const float* packed, Epilogue epilogue) {
  const int64_t positions = c.grid.positions();
  const int64_t depth = c.depth();
  const auto run = [&](int64_t first_tile, int64_t last_tile) HWY_ATTR {
    // Joined taps would be summed in another order than those at the border.
    GridWalk walk(c.grid, input, c.inputs, c.outputs, {});
    walk.seek(first_tile * kTileRows);
    float results[kTileRows * kMostNarrowOutputs] = {};
    for (int64_t tile = first_tile; tile < last_tile; ++tile) {
      walk.next_tile(std::min<int64_t>(kTileRows, positions - tile * kTileRows));
      for (int64_t n = 0; n < c.outputs; n += 3) {
        const float* weights = packed + n * depth;
        if (c.outputs - n == 1) {
          dot_tile<kTileRows, 1>(walk, 0, c.inputs, weights, depth, results + n);
          break;
        }
        for (const int row : {0, kTileRows / 2}) {
          (c.outputs - n == 2
               ? dot_tile<kTileRows / 2, 2>
               : dot_tile<kTileRows / 2, 3>)(walk, row, c.inputs, weights, depth, results + n);
        }
      }
      finish_ragged<kTileRows>(results, kMostNarrowOutputs, walk.rows(), 0, c.outputs, epilogue);
    }
  };
  parallel_ranges(ceil_div(positions, kTileRows), kTileRows * depth, run);
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_narrow);

Tensor pack_narrow(const Convolution& c, const WeightView& weights) {
  Tensor packed(Shape{c.outputs, c.depth()});
  for (int64_t tap = 0; tap < std::ssize(weights.taps); ++tap) {
    copy_matrix({weights.at(weights.taps[tap]), weights.output_stride, weights.input_stride},
                c.outputs, c.inputs, packed.data() + tap * c.inputs, c.depth());
  }
  return packed;
}

void convolve_narrow(const Convolution& convolution, const float* input, const float* packed,
                     Epilogue epilogue) {
  HWY_DYNAMIC_DISPATCH(run_narrow)(convolution, input, packed, epilogue);
}

}  // namespace cnnscope::kernels
#endif
