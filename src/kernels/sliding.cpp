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
        if (k >= 0 && k < kTaps) sums[r] = hn::MulAdd(value, weight[k], sums[r]);
      }
    }
  }
  CNNSCOPE_UNROLL
  for (int r = 0; r < kSlidingRows; ++r) tile[r][v] = sums[r];
}

/// Every channel of one tile. Rows from `count` on repeat the first.
template <int kTaps, int kStride>
HWY_NOINLINE void slide_tile(const float* const* pixels, int64_t lines, int64_t channels,
                             const float* packed, const int64_t* rows, int64_t count,
                             Epilogue epilogue) {
  constexpr int R = kSlidingRows;
  constexpr int kSpan = (R - 1) * kStride + kTaps;
  const int64_t stride = round_up(channels, kLanes);
  const auto repeat_first = [&]<int V>(Vec(&tile)[R][V]) HWY_ATTR {
    if (HWY_LIKELY(count == R)) return;
    CNNSCOPE_EACH_VECTOR tile[r][v] = r < count ? tile[r][v] : tile[0][v];
  };
  int64_t c = 0;
  for (; c + 2 * kLanes <= channels; c += 2 * kLanes) {
    // Going across channels is too many runs for the processor's prefetchers. So fetch, in order,
    // what the next tile will be the first to read and write.
    for (int64_t line = std::max<int64_t>(lines - kStride, 0); line < lines; ++line) {
      const float* last = pixels[(line + 1) * kSpan - 1];
      CNNSCOPE_UNROLL
      for (int64_t i = 0; i < R * kStride * 2 * kLanes; i += 16) {
        prefetch(reinterpret_cast<uintptr_t>(last) + (channels + c * R * kStride + i) * 4);
      }
    }
    prefetch_results<R * 2>(epilogue, rows[R - 1] + channels + c * R);
    Vec tile[R][2];
    slide<kTaps, kStride, false>(pixels, lines, c, 0, packed, stride, tile, 0);
    slide<kTaps, kStride, false>(pixels, lines, c + kLanes, 0, packed, stride, tile, 1);
    repeat_first(tile);
    finish_vectors(tile, rows, c, epilogue);
  }
  for (; c < channels; c += kLanes) {
    const int64_t width = std::min(kLanes, channels - c);
    Vec tile[R][1];
    slide<kTaps, kStride, true>(pixels, lines, c, width, packed, stride, tile, 0);
    repeat_first(tile);
    finish_spilled(tile, rows, c, width, epilogue);
  }
}

template <int kTaps, int kStride>
void slide_lines(const Convolution& convolution, const float* input, const float* packed,
                 Epilogue epilogue) {
  constexpr int kSpan = (kSlidingRows - 1) * kStride + kTaps;
  const Grid& grid = convolution.grid;
  const GridAxis& x = grid.axes[2];
  const int64_t channels = convolution.groups;
  const int64_t tiles = ceil_div(x.count, kSlidingRows);
  const auto run = [&](int64_t begin, int64_t end) HWY_ATTR {
    GridWalk walk(grid, input, channels, channels, {});
    const auto lines = std::ssize(walk.lines());
    std::vector<const float*> pixels(lines * kSpan);
    for (int64_t tile = begin, at = tile % tiles * kSlidingRows; tile < end; ++tile) {
      if (at == 0 || tile == begin) walk.seek(tile / tiles * x.count);
      const int64_t first = at * kStride + x.offsets[0];
      const float** pixel = pixels.data();
      const bool inside = first >= 0 && first + kSpan <= x.input;
      for (const float* line : walk.lines()) {
        if (inside && line) {
          CNNSCOPE_UNROLL
          for (int i = 0; i < kSpan; ++i) *pixel++ = line + (first + i) * channels;
          continue;
        }
        const float* const padding = walk.padding();
        const uint64_t length = line ? x.input : 0;
        CNNSCOPE_UNROLL
        for (int i = 0; i < kSpan; ++i) {
          *pixel++ =
              static_cast<uint64_t>(first + i) < length ? line + (first + i) * channels : padding;
        }
      }
      const int64_t count = std::min<int64_t>(kSlidingRows, x.count - at);
      int64_t rows[kSlidingRows];
      CNNSCOPE_UNROLL
      for (int r = 0; r < kSlidingRows; ++r) {
        rows[r] = (walk.line_output() + (at + (r < count ? r : 0)) * x.step) * channels;
      }
      slide_tile<kTaps, kStride>(pixels.data(), lines, channels, packed, rows, count, epilogue);
      at = at + count == x.count ? 0 : at + count;
    }
  };
  parallel_ranges(grid.positions() / x.count * tiles, kSlidingRows * channels * grid.taps() / 4,
                  run);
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
