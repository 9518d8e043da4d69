#include "kernels/winograd.h"

#include <algorithm>
#include <atomic>
#include <numeric>
#include <vector>

#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/product-inl.h"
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
        input_(input),
        epilogue_(epilogue),
        padding_(c_.inputs),
        ys_(tile_origins(c_.grid.axes[1], M)),
        xs_(tile_origins(c_.grid.axes[2], M)),
        row_stride_(round_up(layout_.depth, kLanes)) {}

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
      Block block =
          make_block(begin, std::min(tiles, pairs * (task % blocks + 1) / blocks * 2) - begin);
      transform_inputs(block);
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

  /// What the first-level cache holds of the inputs between their two transforms.
  static constexpr int64_t kStripValues = 6144;

  /// Where a tile's outputs start, and how many of its rows and columns lie before the edges.
  struct Target {
    int64_t offset;
    int64_t rows;
    int64_t columns;
  };

  /// Transformed inputs of consecutive tiles, as [point][tile][term]. Points go column by column.
  struct Block {
    int64_t first;
    int64_t count;
    /// With the rows that the last register tile reads past `count`.
    int64_t rows;
    int64_t point_stride;
    float* values = nullptr;
    std::vector<Target> targets = {};
  };

  struct Place {
    int64_t image;
    int64_t z;
    int64_t y;
    int64_t x;
  };

  Place place_of(int64_t tile) const {
    const int64_t plane = tile / std::ssize(xs_) / std::ssize(ys_);
    const int64_t planes = c_.grid.axes[0].count;
    return {plane / planes, plane % planes, ys_[tile / xs_.size() % ys_.size()],
            xs_[tile % xs_.size()]};
  }

  Block make_block(int64_t first, int64_t count) const {
    const int64_t rows = std::max<int64_t>(round_up(count, 2), kShortTileRows);
    Block block{first, count, rows, rows * row_stride_ + 16};
    block.targets.resize(count);
    for (int64_t i = 0; i < count; ++i) block.targets[i] = target_of(place_of(first + i));
    thread_local Scratch scratch;
    block.values = scratch.floats(kPoints * block.point_stride);
    // Stale memory there could be denormal, which some processors multiply slowly.
    for (int point = 0; point < kPoints && rows > count; ++point) {
      std::fill_n(block.values + point * block.point_stride + count * row_stride_,
                  (rows - count) * row_stride_, 0.F);
    }
    return block;
  }

  /// Transforms the inputs of a block's tiles, a few neighbours at a time. Each pass
  /// reads and writes only kSide runs of memory, which the processor's prefetchers can follow.
  void transform_inputs(Block& block) const {
    const int64_t most = std::clamp<int64_t>(kStripValues / (kSide * M * c_.inputs), 2, 16);
    const int64_t line_stride = (most * M + 2) * c_.inputs + 16;
    thread_local Scratch scratch;
    float* const strip = scratch.floats(kSide * line_stride);
    for (int64_t begin = 0, count = 0; begin < block.count; begin += count) {
      const Place at = place_of(block.first + begin);
      const int64_t column = (block.first + begin) % std::ssize(xs_);
      const int64_t limit = std::min({most, block.count - begin, std::ssize(xs_) - column});
      for (count = 1; count < limit && xs_[column + count] > xs_[column + count - 1];) ++count;
      for (int64_t slice = 0; slice < c_.grid.axes[0].taps(); ++slice) {
        transform_down(at, slice, count * M + 2, strip, line_stride);
        for (int row = 0; row < kSide; ++row) {
          transform_across(
              strip + row * line_stride, count,
              block.values + row * block.point_stride + begin * row_stride_ + slice * c_.inputs,
              kSide * block.point_stride);
        }
      }
    }
  }

  /// The input transform on every channel. A last part of a vector overlaps the one before it.
  static HWY_INLINE void transform_channels(const float* const (&from)[kSide], int64_t channels,
                                            float* to, int64_t stride) {
    for (int64_t next = 0; next < channels; next += kLanes) {
      const int64_t c = std::min(next, channels - kLanes);
      transform_line<kSide, kSide, Transform<M>::input>(
          [&](int i) HWY_ATTR { return load(from[i] + c); },
          [&](int i, Vec v) HWY_ATTR { store(v, to + i * stride + c); });
    }
  }

  void transform_down(const Place& at, int64_t slice, int64_t pixels, float* strip,
                      int64_t line_stride) const {
    const GridAxis& z = c_.grid.axes[0];
    const GridAxis& y = c_.grid.axes[1];
    const GridAxis& x = c_.grid.axes[2];
    const int64_t channels = c_.inputs;
    const int64_t step = dilation_of(x);
    const int64_t start = at.x + x.offsets[0];
    const int64_t first = std::clamp<int64_t>(ceil_div(-start, step), 0, pixels);
    const int64_t last = std::clamp<int64_t>(ceil_div(x.input - start, step), first, pixels);
    const int64_t in_z = at.z * z.stride + z.offsets[slice];
    const float* from[kSide];
    int64_t steps[kSide];
    for (int row = 0; row < kSide; ++row) {
      const int64_t in_y = at.y + y.offsets[0] + row * dilation_of(y);
      const bool inside =
          in_z >= 0 && in_z < z.input && in_y >= 0 && in_y < y.input && first < last;
      const int64_t line = ((at.image * z.input + in_z) * y.input + in_y) * x.input;
      from[row] = inside ? input_ + (line + start + first * step) * channels : padding_.data();
      steps[row] = inside ? step * channels : 0;
      float* const to = strip + row * line_stride;
      std::fill(to, to + first * channels, 0.F);
      std::fill(to + last * channels, to + pixels * channels, 0.F);
    }
    for (int64_t pixel = first; pixel < last; ++pixel) {
      transform_channels(from, channels, strip + pixel * channels, line_stride);
      CNNSCOPE_UNROLL
      for (int row = 0; row < kSide; ++row) from[row] += steps[row];
    }
  }

  void transform_across(const float* line, int64_t tiles, float* to, int64_t stride) const {
    const int64_t channels = c_.inputs;
    for (int64_t tile = 0; tile < tiles; ++tile, line += M * channels, to += row_stride_) {
      const float* from[kSide];
      CNNSCOPE_UNROLL
      for (int i = 0; i < kSide; ++i) from[i] = line + i * channels;
      transform_channels(from, channels, to, stride);
    }
  }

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

  Target target_of(const Place& at) const {
    const GridAxis& z = c_.grid.axes[0];
    const GridAxis& y = c_.grid.axes[1];
    const GridAxis& x = c_.grid.axes[2];
    const int64_t line =
        (at.image * z.output + z.first + at.z * z.step) * y.output + y.first + at.y * y.step;
    return {(line * x.output + x.first + at.x * x.step) * c_.outputs,
            ceil_div(y.count - at.y, dilation_of(y)), ceil_div(x.count - at.x, dilation_of(x))};
  }

  static int64_t dilation_of(const GridAxis& axis) { return axis.offsets[1] - axis.offsets[0]; }

  /// With dilation d, the outputs of each remainder by d form a dense convolution of their own.
  /// Origins ascend within a remainder, and fall from one to the next.
  static std::vector<int64_t> tile_origins(const GridAxis& axis, int m) {
    const int64_t dilation = dilation_of(axis);
    std::vector<int64_t> origins;
    for (int64_t remainder = std::min(dilation, axis.count) - 1; remainder >= 0; --remainder) {
      for (int64_t i = remainder; i < axis.count; i += m * dilation) origins.push_back(i);
    }
    return origins;
  }

  const Convolution& c_;
  WinogradWeights<M> layout_;
  const float* input_;
  Epilogue epilogue_;
  std::vector<float> padding_;
  std::vector<int64_t> ys_;
  std::vector<int64_t> xs_;
  int64_t row_stride_;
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
