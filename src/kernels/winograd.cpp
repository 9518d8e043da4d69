#include "kernels/winograd.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/product-inl.h"
#include "kernels/winograd_inputs-inl.h"
#include "kernels/winograd_weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

/// R rows by `width` channels, V vectors at a time.
template <int R, int V>
HWY_NOINLINE void multiply_tile(const float* first_row, int64_t row_stride, int64_t depth,
                                const float* panel, int64_t width, Lookahead& lookahead,
                                float* products, int64_t product_stride) {
  const float* rows[R];
  CNNSCOPE_UNROLL
  for (int r = 0; r < R; ++r) rows[r] = first_row + r * row_stride;
  Lookahead ahead = lookahead;
  for (; width > 0; width -= V * kLanes, products += V * kLanes) {
    Vec sums[R][V];
    CNNSCOPE_EACH_VECTOR sums[r][v] = zeros();
    accumulate(sums, rows, 0, depth, panel, ahead);
    CNNSCOPE_EACH_VECTOR store(sums[r][v], products + r * product_stride + v * kLanes);
  }
  lookahead = ahead;
}

template <int M>
class Winograd {
 public:
  Winograd(const Convolution& convolution, const float* input, Epilogue epilogue)
      : c_(convolution),
        layout_(convolution),
        inputs_(convolution, input),
        epilogue_(epilogue),
        row_stride_(inputs_.row_stride()),
        is_large_(c_.grid.positions() * (c_.inputs + c_.outputs) * 4 > 2 * core_cache_bytes()) {}

  bool run(const WeightView& weights, const float* packed) {
    const int64_t tiles = winograd_tiles(c_.grid, M);
    const int64_t threads = useful_threads(c_);
    const int64_t chunks = layout_.chunks;
    // A block should stay in the cache, but each one reads all the weights again.
    const int64_t fitting = core_cache_bytes() * 3 / 4 / (kPoints * (row_stride_ + kChunk) * 4);
    const int64_t most = layout_.chunk_stride() * chunks > kCachedWeights
                             ? 72
                             : std::clamp<int64_t>(fitting, 24, 48);
    int64_t blocks = ceil_div(tiles, most);
    // Threads take whole blocks where there are enough tiles. Otherwise they split the weights, and
    // each transforms the inputs for itself, which is quicker than reading another core's.
    int64_t bands = 1;
    if (tiles >= threads * most * 2 / 3 || chunks == 1) {
      blocks = std::min(round_up(blocks, threads), ceil_div(tiles, kShortTileRows));
    } else {
      bands = std::min(chunks, threads / std::gcd(threads, blocks));
    }
    const Tensor all = packed || blocks == 1 ? Tensor() : layout_.pack(weights);
    if (all) packed = all.data();

    const int64_t pairs = ceil_div(tiles, 2);
    parallel_for(bands * blocks, [&](int64_t task) {
      const int64_t band = task / blocks;
      const int64_t begin = pairs * (task % blocks) / blocks * 2;
      const Block block = inputs_.transformed(
          begin, std::min(tiles, pairs * (task % blocks + 1) / blocks * 2) - begin);
      for (int64_t chunk = chunks * band / bands; chunk < chunks * (band + 1) / bands; ++chunk) {
        thread_local Scratch scratch;
        float* const part = packed ? nullptr : scratch.floats(layout_.chunk_stride());
        if (part) layout_.pack_chunk(weights, chunk, part);
        finish_chunk(block, chunk, part ? part : packed + chunk * layout_.chunk_stride());
      }
    });
    return finite_;
  }

 private:
  static constexpr int kSide = M + 2;
  static constexpr int kPoints = kSide * kSide;
  /// Weights beyond this many are likely to come from main memory on every pass.
  static constexpr int64_t kCachedWeights = 1 << 20;

  /// Multiplies one point's inputs by its weights.
  void multiply(const Block& block, int point, int64_t chunk, const float* weights,
                float* products) const {
    const int64_t width = round_up(layout_.width(chunk), kLanes);
    const int64_t depth = layout_.depth;
    const int64_t steps = ceil_div(block.rows, kTileRows) * ceil_div(width, kPanelWidth) * depth;
    weights += point * layout_.point_stride(chunk);
    Lookahead ahead =
        Lookahead::over(weights + layout_.point_stride(chunk), layout_.point_values(chunk), steps);
    const float* inputs = block.values + point * block.point_stride;
    for (int64_t row = 0, rows = 0; row < block.rows; row += rows) {
      rows = next_tile_rows(block.rows - row);
      for (int64_t first = 0, some = 0; first < width; first += some) {
        some = whole_panels(width - first);
        with_tile_shape(rows, some, [&](auto r, auto v) HWY_ATTR {
          multiply_tile<r, v>(inputs + row * row_stride_, row_stride_, depth,
                              weights + first * depth, some, ahead, products + row * width + first,
                              width);
        });
      }
    }
  }

  /// Large maps come from main memory, and the transforms would only wait for them. So each point
  /// fetches a share of this block's results and of the next block's inputs.
  void prefetch_share(const Block& block, int point, int64_t chunk) const {
    const GridAxis& x = c_.grid.axes[2];
    const int64_t row_step =
        dilation_of(c_.grid.axes[1]) * c_.grid.axes[1].step * x.output * c_.outputs;
    const int64_t pixel_step = dilation_of(x) * x.step * c_.outputs;
    const int64_t end = block.count * (point + 1) / kPoints;
    for (int64_t tile = block.count * point / kPoints; tile < end; ++tile) {
      const int64_t first = block.targets[tile].offset + chunk * kChunk;
      for_each_array(epilogue_, [&](uintptr_t array) HWY_ATTR {
        for (int i = 0; i < M * M; ++i) {
          prefetch_run(array + (first + i / M * row_step + i % M * pixel_step) * 4,
                       layout_.width(chunk));
        }
      });
      if (chunk + 1 == layout_.chunks) inputs_.prefetch_tile(block.first + block.count + tile);
    }
  }

  void finish_chunk(const Block& block, int64_t chunk, const float* weights) {
    const int64_t width = round_up(layout_.width(chunk), kLanes);
    const int64_t stride = block.rows * width + 16;
    // A column of points is transformed in place while it is in the cache. That leaves M planes,
    // and the next column starts right after them.
    thread_local Scratch scratch;
    float* const planes = scratch.floats(((kSide - 1) * M + kSide) * stride);
    for (int column = 0; column < kSide; ++column) {
      float* const products = planes + column * M * stride;
      for (int row = 0; row < kSide; ++row) {
        multiply(block, column * kSide + row, chunk, weights, products + row * stride);
        if (is_large_) prefetch_share(block, column * kSide + row, chunk);
      }
      for (int64_t at = 0; at < block.count * width; at += kLanes) {
        transform_line<kSide, M, Transform<M>::output>(
            [&](int i) HWY_ATTR { return load(products + i * stride + at); },
            [&](int i, Vec v) HWY_ATTR { store(v, products + i * stride + at); });
      }
    }
    for (int row = 0; row < M; ++row) {
      finish_row(block, row, planes + row * stride, M * stride, chunk);
    }
  }

  /// The last transform and the epilogue, for one row of each tile.
  void finish_row(const Block& block, int row, const float* planes, int64_t stride, int64_t chunk) {
    const GridAxis& y = c_.grid.axes[1];
    const GridAxis& x = c_.grid.axes[2];
    const int64_t width = layout_.width(chunk);
    const int64_t row_offset = row * dilation_of(y) * y.step * x.output * c_.outputs;
    const int64_t pixel_step = dilation_of(x) * x.step * c_.outputs;
    // Zero times anything that is not finite is NaN, and every product reaches an end of a row.
    Vec poison = zeros();
    for (int64_t tile = 0; tile < block.count; ++tile, planes += round_up(width, kLanes)) {
      const Target& target = block.targets[tile];
      if (row >= target.rows) continue;
      // Columns past the edge repeat the first.
      int64_t offsets[M];
      CNNSCOPE_UNROLL
      for (int i = 0; i < M; ++i) {
        offsets[i] = target.offset + row_offset + (i < target.columns ? i * pixel_step : 0);
      }
      for (int64_t first = 0; first < width; first += 2 * kLanes) {
        Vec results[M][2];
        CNNSCOPE_UNROLL
        for (int v = 0; v < 2; ++v) {
          const float* from = planes + first + (first + kLanes < width ? v * kLanes : 0);
          transform_line<kSide, M, Transform<M>::output>(
              [&](int i) HWY_ATTR { return load(from + i * stride); },
              [&](int i, Vec value) HWY_ATTR { results[i][v] = value; });
          poison = hn::MulAdd(results[0][v] + results[M - 1][v], zeros(), poison);
          CNNSCOPE_UNROLL
          for (int i = 1; i < M; ++i) {
            if (HWY_UNLIKELY(i >= target.columns)) results[i][v] = results[0][v];
          }
        }
        finish_tile(results, offsets, chunk * kChunk + first, width - first, epilogue_);
      }
    }
    if (!hn::AllFalse(kFloats, hn::IsNaN(poison))) finite_ = false;
  }

  const Convolution& c_;
  WinogradWeights<M> layout_;
  WinogradInputs<M> inputs_;
  Epilogue epilogue_;
  int64_t row_stride_;
  bool is_large_;
  std::atomic<bool> finite_ = true;
};

Tensor run_pack(const Convolution& convolution, const WeightView& weights, int m) {
  return m == 2 ? WinogradWeights<2>(convolution).pack(weights)
                : WinogradWeights<4>(convolution).pack(weights);
}

bool run_winograd(const Convolution& convolution, int m, const float* input,
                  const WeightView& weights, const float* packed, Epilogue epilogue) {
  return m == 2 ? Winograd<2>(convolution, input, epilogue).run(weights, packed)
                : Winograd<4>(convolution, input, epilogue).run(weights, packed);
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_pack);
HWY_EXPORT(run_winograd);

bool winograd_applies(const Convolution& convolution) {
  const auto suits = [](const GridAxis& axis) { return axis.taps() == 3 && axis.stride == 1; };
  const auto& [z, y, x] = convolution.grid.axes;
  return convolution.groups == 1 && convolution.inputs >= vector_shape().lanes && z.taps() > 0 &&
         suits(y) && suits(x);
}

int64_t winograd_tiles(const Grid& grid, int m) {
  const auto along = [m](const GridAxis& axis) {
    const int64_t dilation = axis.offsets[1] - axis.offsets[0];
    return axis.count / (m * dilation) * dilation + std::min(axis.count % (m * dilation), dilation);
  };
  return grid.batch * grid.axes[0].count * along(grid.axes[1]) * along(grid.axes[2]);
}

Tensor pack_winograd(const Convolution& convolution, const WeightView& weights, int m) {
  return HWY_DYNAMIC_DISPATCH(run_pack)(convolution, weights, m);
}

bool convolve_winograd(const Convolution& convolution, int m, const float* input,
                       const WeightView& weights, const float* packed, Epilogue epilogue) {
  return HWY_DYNAMIC_DISPATCH(run_winograd)(convolution, m, input, weights, packed, epilogue);
}

}  // namespace cnnscope::kernels
#endif
