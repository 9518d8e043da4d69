#include "kernels/winograd.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/product-inl.h"
#include "kernels/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

/// Output channels that are multiplied and transformed back together.
constexpr int64_t kChunk = 64;

/// Transformed weights lie as [chunk][point][panel][term], in the order that they are read.
template <int M>
struct WinogradWeights {
  static constexpr int kSide = M + 2;
  static constexpr int kPoints = kSide * kSide;

  explicit WinogradWeights(const Convolution& convolution)
      : c(convolution), depth(c.grid.axes[0].taps() * c.inputs), chunks(ceil_div(c.outputs, kChunk)) {}

  int64_t width(int64_t chunk) const { return std::min(kChunk, c.outputs - chunk * kChunk); }
  int64_t point_values(int64_t chunk) const { return depth * round_up(width(chunk), kLanes); }
  /// A cache line more than the values, so that the points fall in different cache sets.
  int64_t point_stride(int64_t chunk) const { return point_values(chunk) + 16; }
  int64_t chunk_stride() const { return kPoints * point_stride(0); }

  void pack_chunk(const WeightView& weights, int64_t chunk, float* packed) const {
    Tensor plain(Shape{c.depth(), kPanelWidth});
    const int64_t stride = point_stride(chunk);
    for (int64_t first = 0; first < width(chunk); first += kPanelWidth) {
      const int64_t count = std::min(kPanelWidth, width(chunk) - first);
      const int64_t tap_values = c.inputs * round_up(count, kLanes);
      kernels::pack_panel(c, weights, 0, chunk * kChunk + first, count, plain.data());
      for (int64_t slice = 0; slice < c.grid.axes[0].taps(); ++slice) {
        const float* from = plain.data() + slice * 9 * tap_values;
        float* to = packed + first * depth + slice * tap_values;
        for (int64_t i = 0; i < tap_values; i += kLanes) {
          transform_square<3, kSide, Transform<M>::weights>(
              [&](int y, int x) HWY_ATTR { return load(from + (y * 3 + x) * tap_values + i); },
              [&](int y, int x, Vec v) HWY_ATTR { store(v, to + (y * kSide + x) * stride + i); });
        }
      }
    }
  }

  Tensor pack(const WeightView& weights) const {
    Tensor packed(Shape{chunks, chunk_stride()});
    parallel_for(chunks, [&](int64_t chunk) {
      pack_chunk(weights, chunk, packed.data() + chunk * chunk_stride());
    });
    return packed;
  }

  const Convolution& c;
  int64_t depth;
  int64_t chunks;
};

template <int R, int V>
HWY_NOINLINE void multiply_tile(const float* first_row, int64_t row_stride, int64_t depth,
                                const float* panel, Lookahead& lookahead, float* products) {
  Vec sums[R][V];
  CNNSCOPE_EACH_VECTOR sums[r][v] = zeros();
  const float* rows[R];
  CNNSCOPE_UNROLL
  for (int r = 0; r < R; ++r) rows[r] = first_row + r * row_stride;
  Lookahead ahead = lookahead;
  accumulate(sums, rows, 0, depth, panel, ahead);
  lookahead = ahead;
  CNNSCOPE_EACH_VECTOR store(sums[r][v], products + r * kChunk + v * kLanes);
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
    const int64_t threads = thread_count();
    const int64_t chunks = layout_.chunks;
    // With few tiles and many weights, threads share the transformed input and split the weights.
    if (chunks >= threads && tiles <= kMostSharedTiles && chunks * kChunk > tiles) {
      Block block = make_block(0, tiles);
      parallel_ranges(tiles, kPoints * row_stride_, [&](int64_t begin, int64_t end) {
        for (int64_t tile = begin; tile < end; ++tile) transform_input(block, tile);
      });
      parallel_for(chunks, [&](int64_t chunk) {
        if (packed) return finish_chunk(block, chunk, packed + chunk * layout_.chunk_stride());
        Tensor part(Shape{layout_.chunk_stride()});
        layout_.pack_chunk(weights, chunk, part.data());
        finish_chunk(block, chunk, part.data());
      });
      return finite_;
    }
    const Tensor all = packed ? Tensor() : layout_.pack(weights);
    if (!packed) packed = all.data();
    // A block should stay in the cache, but each one reads all the weights again.
    const int64_t fitting = core_cache_bytes() * 3 / 4 / (kPoints * (row_stride_ + kChunk) * 4);
    const int64_t groups = ceil_div(tiles, kTileRows);
    const int64_t per_block = std::clamp<int64_t>(fitting / kTileRows, 4, 8);
    const int64_t blocks = std::min(groups, round_up(ceil_div(groups, per_block), threads));
    parallel_for(blocks, [&](int64_t i) {
      const int64_t begin = groups * i / blocks * kTileRows;
      const int64_t end = std::min(tiles, groups * (i + 1) / blocks * kTileRows);
      Block block = make_block(begin, end - begin);
      for (int64_t tile = 0; tile < block.count; ++tile) transform_input(block, tile);
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        finish_chunk(block, chunk, packed + chunk * layout_.chunk_stride());
      }
    });
    return finite_;
  }

 private:
  static constexpr int kSide = M + 2;
  static constexpr int kPoints = kSide * kSide;
  static constexpr int64_t kMostSharedTiles = 128;

  /// Transformed inputs of consecutive tiles, as [point][tile][term].
  struct Block {
    int64_t first;
    int64_t count;
    /// With the rows that the last register tile reads past `count`.
    int64_t rows;
    int64_t point_stride;
    Tensor values;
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
    Block block{first, count, rows, rows * row_stride_ + 16, {}};
    block.values = Tensor(Shape{kPoints, block.point_stride});
    // Stale memory there could be denormal, which some processors multiply slowly.
    for (int point = 0; point < kPoints && rows > count; ++point) {
      std::fill_n(block.values.data() + point * block.point_stride + count * row_stride_,
                  (rows - count) * row_stride_, 0.F);
    }
    return block;
  }

  void transform_input(Block& block, int64_t tile) const {
    const GridAxis& z = c_.grid.axes[0];
    const GridAxis& y = c_.grid.axes[1];
    const GridAxis& x = c_.grid.axes[2];
    const Place at = place_of(block.first + tile);
    const int64_t channels = c_.inputs;
    const int64_t stride = block.point_stride;
    for (int64_t slice = 0; slice < z.taps(); ++slice) {
      const int64_t in_z = at.z * z.stride + z.offsets[slice];
      const float* pixels[kSide][kSide];
      for (int row = 0; row < kSide; ++row) {
        const int64_t in_y = at.y + y.offsets[0] + row * dilation_of(y);
        const bool inside = in_z >= 0 && in_z < z.input && in_y >= 0 && in_y < y.input;
        const int64_t line = ((at.image * z.input + in_z) * y.input + in_y) * x.input;
        for (int column = 0; column < kSide; ++column) {
          const int64_t in_x = at.x + x.offsets[0] + column * dilation_of(x);
          pixels[row][column] = inside && in_x >= 0 && in_x < x.input
                                    ? input_ + (line + in_x) * channels
                                    : padding_.data();
        }
      }
      float* const to = block.values.data() + tile * row_stride_ + slice * channels;
      // A last part of a vector overlaps the one before it.
      for (int64_t next = 0; next < channels; next += kLanes) {
        const int64_t i = std::min(next, channels - kLanes);
        transform_square<kSide, kSide, Transform<M>::input>(
            [&](int row, int column) HWY_ATTR { return load(pixels[row][column] + i); },
            [&](int row, int column, Vec v) HWY_ATTR {
              store(v, to + (row * kSide + column) * stride + i);
            });
      }
    }
  }

  void finish_chunk(const Block& block, int64_t chunk, const float* weights) {
    const int64_t width = layout_.width(chunk);
    const int64_t depth = layout_.depth;
    const int64_t stride = block.rows * kChunk + 16;
    const int64_t steps = ceil_div(block.rows, kTileRows) * ceil_div(width, kPanelWidth) * depth;
    Tensor products(Shape{kPoints, stride});
    for (int point = 0; point < kPoints; ++point, weights += layout_.point_stride(chunk)) {
      Lookahead ahead =
          Lookahead::over(weights + layout_.point_stride(chunk), layout_.point_values(chunk), steps);
      const float* inputs = block.values.data() + point * block.point_stride;
      for (int64_t row = 0, rows = 0; row < block.rows; row += rows) {
        rows = next_tile_rows(block.rows - row);
        for (int64_t first = 0; first < width; first += kPanelWidth) {
          with_tile_shape(rows, width - first, [&](auto r, auto v) HWY_ATTR {
            multiply_tile<r, v>(inputs + row * row_stride_, row_stride_, depth,
                                weights + first * depth, ahead,
                                products.data() + point * stride + row * kChunk + first);
          });
        }
      }
    }
    for (int64_t tile = 0; tile < block.count; ++tile) {
      transform_output(place_of(block.first + tile), products.data() + tile * kChunk, stride,
                       chunk * kChunk, width);
    }
  }

  void transform_output(const Place& at, const float* products, int64_t stride, int64_t channel,
                        int64_t width) {
    const GridAxis& z = c_.grid.axes[0];
    const GridAxis& y = c_.grid.axes[1];
    const GridAxis& x = c_.grid.axes[2];
    HWY_ALIGN float results[M][M][kChunk];
    // Every product reaches one of the corners, and zero times anything not finite is NaN.
    Vec poison = zeros();
    for (int64_t i = 0; i < width; i += kLanes) {
      transform_square<kSide, M, Transform<M>::output>(
          [&](int row, int column) HWY_ATTR {
            return load(products + (row * kSide + column) * stride + i);
          },
          [&](int row, int column, Vec v) HWY_ATTR {
            store(v, results[row][column] + i);
            if (row % (M - 1) == 0 && column % (M - 1) == 0) poison = hn::MulAdd(v, zeros(), poison);
          });
    }
    if (!hn::AllFalse(kFloats, hn::IsNaN(poison))) finite_ = false;

    // Columns past the edge repeat the last one inside.
    const int64_t columns = std::min<int64_t>(M, ceil_div(x.count - at.x, dilation_of(x)));
    const int64_t plane = at.image * z.output + z.first + at.z * z.step;
    for (int row = 0; row < M && at.y + row * dilation_of(y) < y.count; ++row) {
      const int64_t line = plane * y.output + y.first + (at.y + row * dilation_of(y)) * y.step;
      int64_t offsets[M];
      const float* sources[M];
      CNNSCOPE_UNROLL
      for (int i = 0; i < M; ++i) {
        const int64_t column = std::min<int64_t>(i, columns - 1);
        offsets[i] = (line * x.output + x.first + (at.x + column * dilation_of(x)) * x.step) * c_.outputs;
        sources[i] = results[row][column];
      }
      constexpr int R = M;
      constexpr int V = kTileVectors;
      for (int64_t first = 0; first < width; first += kPanelWidth) {
        Vec tile[R][V];
        CNNSCOPE_EACH_VECTOR tile[r][v] = load(sources[r] + first + v * kLanes);
        finish_tile(tile, offsets, channel + first, width - first, epilogue_);
      }
    }
  }

  static int64_t dilation_of(const GridAxis& axis) { return axis.offsets[1] - axis.offsets[0]; }

  /// With dilation d, the outputs of each remainder by d form a dense convolution of their own.
  static std::vector<int64_t> tile_origins(const GridAxis& axis, int m) {
    const int64_t dilation = dilation_of(axis);
    std::vector<int64_t> origins;
    for (int64_t i = 0; i < axis.count; ++i) {
      if (i / dilation % m == 0) origins.push_back(i);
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
