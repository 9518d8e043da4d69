#include "kernels/sliding.h"

#include <algorithm>
#include <vector>

#include "core/shape.h"
#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sliding.cpp"
#include <hwy/foreach_target.h>

#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

/// Outputs in a tile. Their sums, seven weights and one input fit 16 registers.
constexpr int kSlidingRows = 7;

/// One vector of channels. `pixels` has, for each line of the window, the inputs under the tile.
template <int kTaps, int kStride, bool kFew, int V>
HWY_INLINE void slide(const float* const* pixels, int64_t lines, int64_t channel, int64_t few,
                      const float* weights, int64_t weight_stride, Vec (&tile)[kSlidingRows][V],
                      int v) {
  constexpr int kSpan = (kSlidingRows - 1) * kStride + kTaps;
  Vec sums[kSlidingRows];
  CNNSCOPE_UNROLL
  for (Vec& sum : sums) sum = zeros();
  weights += channel;
  for (; lines > 0; --lines, pixels += kSpan) {
    Vec weight[kTaps];
    CNNSCOPE_UNROLL
    for (int k = 0; k < kTaps; ++k, weights += weight_stride) weight[k] = load(weights);
    CNNSCOPE_UNROLL
    for (int i = 0; i < kSpan; ++i) {
      const Vec value = kFew ? load_few(pixels[i] + channel, few) : load(pixels[i] + channel);
      CNNSCOPE_UNROLL
      for (int r = 0; r < kSlidingRows; ++r) {
        const int k = i - r * kStride;
        if (k >= 0 && k < kTaps) sums[r] = add_product(sums[r], value, weight[k]);
      }
    }
  }
  CNNSCOPE_UNROLL
  for (int r = 0; r < kSlidingRows; ++r) tile[r][v] = sums[r];
}

/// Where one tile's results go. Rows from `count` on repeat the first.
struct SlidingTile {
  int64_t rows[kSlidingRows];
  int64_t count;
};

/// Every channel of some tiles that lie under each other. They go through the channels together,
/// so that the weights and the lines that they share are still in the first-level cache.
template <int kTaps, int kStride>
HWY_NOINLINE void slide_tiles(const float* const* pixels, int64_t lines, int64_t channels,
                              const float* packed, std::span<const SlidingTile> tiles,
                              Epilogue epilogue) {
  constexpr int R = kSlidingRows;
  constexpr int kSpan = (R - 1) * kStride + kTaps;
  const int64_t stride = round_up(channels, kLanes);
  const auto repeat_first = []<int V>(Vec(&tile)[R][V], int64_t count) HWY_ATTR {
    if (HWY_LIKELY(count == R)) return;
    CNNSCOPE_EACH_VECTOR tile[r][v] = r < count ? tile[r][v] : tile[0][v];
  };
  int64_t c = 0;
  for (; c + 2 * kLanes <= channels; c += 2 * kLanes) {
    const float* const* under = pixels;
    for (const SlidingTile& place : tiles) {
      // Going across channels is too many runs for the processor's prefetchers. So fetch, in
      // order, what the tile to the right will be the first to read and write.
      for (int64_t line = std::max<int64_t>(lines - kStride, 0); line < lines; ++line) {
        const auto last = reinterpret_cast<uintptr_t>(under[(line + 1) * kSpan - 1]);
        prefetch_run(last + (channels + c * R * kStride) * 4, R * kStride * 2 * kLanes);
      }
      prefetch_results<R * 2>(epilogue, place.rows[R - 1] + channels + c * R);
      Vec tile[R][2];
      slide<kTaps, kStride, false>(under, lines, c, 0, packed, stride, tile, 0);
      slide<kTaps, kStride, false>(under, lines, c + kLanes, 0, packed, stride, tile, 1);
      repeat_first(tile, place.count);
      finish_vectors(tile, place.rows, c, epilogue);
      under += lines * kSpan;
    }
  }
  for (; c < channels; c += kLanes) {
    const int64_t width = std::min(kLanes, channels - c);
    const float* const* under = pixels;
    for (const SlidingTile& place : tiles) {
      Vec tile[R][1];
      slide<kTaps, kStride, true>(under, lines, c, width, packed, stride, tile, 0);
      repeat_first(tile, place.count);
      finish_tile(tile, place.rows, c, width, epilogue);
      under += lines * kSpan;
    }
  }
}

/// Points at the kSpan inputs from `first` on of a line, which is null in the padding.
template <int kSpan>
HWY_INLINE void point_along(const float* line, int64_t first, int64_t length, int64_t channels,
                            const float* padding, const float** pixels) {
  if (line && first >= 0 && first + kSpan <= length) {
    CNNSCOPE_UNROLL
    for (int i = 0; i < kSpan; ++i) pixels[i] = line + (first + i) * channels;
    return;
  }
  const uint64_t inside = line ? length : 0;
  CNNSCOPE_UNROLL
  for (int i = 0; i < kSpan; ++i) {
    pixels[i] = static_cast<uint64_t>(first + i) < inside ? line + (first + i) * channels : padding;
  }
}

template <int kTaps, int kStride>
void slide_lines(const Convolution& convolution, const float* input, const float* packed,
                 Epilogue epilogue) {
  constexpr int R = kSlidingRows;
  constexpr int kSpan = (R - 1) * kStride + kTaps;
  constexpr int kMostStacked = 8;
  const Grid& grid = convolution.grid;
  const GridAxis& x = grid.axes[2];
  const int64_t channels = convolution.groups;
  const int64_t across = ceil_div(x.count, R);
  // Stores that bypass the cache are quick only in order.
  const bool streams = std::ranges::count(epilogue, Stage::Kind::stream, &Stage::kind) > 0;
  const int64_t stacked = streams ? 1 : kMostStacked;
  const auto run = [&](int64_t begin, int64_t end) HWY_ATTR {
    GridWalk walk(grid, input, channels, channels, {});
    const float* const padding = walk.padding();
    const auto lines = std::ssize(walk.lines());
    std::vector<const float*> starts(stacked * lines);
    std::vector<const float*> pixels(stacked * lines * kSpan);
    int64_t outputs[kMostStacked];
    SlidingTile tiles[kMostStacked];
    while (begin < end) {
      // Whole lines, or a part of one.
      const int64_t top = begin / across;
      const int64_t left = begin % across;
      const int64_t height = left > 0 ? 1 : std::clamp<int64_t>((end - begin) / across, 1, stacked);
      const int64_t right = std::min(across, left + end - begin);
      for (int64_t i = 0; i < height; ++i) {
        walk.seek((top + i) * x.count);
        std::ranges::copy(walk.lines(), starts.begin() + i * lines);
        outputs[i] = walk.line_output();
      }
      for (int64_t at = left * R; at < right * R; at += R) {
        for (int64_t i = 0; i < height * lines; ++i) {
          point_along<kSpan>(starts[i], at * kStride + x.offsets[0], x.input, channels, padding,
                             pixels.data() + i * kSpan);
        }
        for (int64_t i = 0; i < height; ++i) {
          tiles[i].count = std::min<int64_t>(R, x.count - at);
          CNNSCOPE_UNROLL
          for (int r = 0; r < R; ++r) {
            tiles[i].rows[r] =
                (outputs[i] + (at + (r < tiles[i].count ? r : 0)) * x.step) * channels;
          }
        }
        slide_tiles<kTaps, kStride>(pixels.data(), lines, channels, packed,
                                    std::span(tiles, height), epilogue);
      }
      begin += height * (right - left);
    }
  };
  parallel_ranges(grid.positions() / x.count * across, R * channels * grid.taps() / 4, run);
}

void run_sliding(const Convolution& convolution, const float* input, const float* packed,
                 Epilogue epilogue) {
  constexpr decltype(&run_sliding) kByShape[3][2] = {{slide_lines<3, 1>, slide_lines<3, 2>},
                                                     {slide_lines<5, 1>, slide_lines<5, 2>},
                                                     {slide_lines<7, 1>, slide_lines<7, 2>}};
  const GridAxis& x = convolution.grid.axes[2];
  kByShape[x.taps() / 2 - 1][x.stride - 1](convolution, input, packed, epilogue);
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_sliding);

bool sliding_applies(const Convolution& convolution) {
  const GridAxis& x = convolution.grid.axes[2];
  return convolution.inputs == 1 && (x.taps() == 3 || x.taps() == 5 || x.taps() == 7) &&
         x.stride <= 2 && x.offsets[1] - x.offsets[0] == 1 && x.count >= 4;
}

void convolve_sliding(const Convolution& convolution, const float* input, const float* packed,
                      Epilogue epilogue) {
  HWY_DYNAMIC_DISPATCH(run_sliding)(convolution, input, packed, epilogue);
}

}  // namespace cnnscope::kernels
#endif
