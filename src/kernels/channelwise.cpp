#include "kernels/channelwise.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"
#include "kernels/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/channelwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

constexpr float kLowest = -std::numeric_limits<float>::infinity();

/// Folds each window with sum = combine(sum, value, tap, channel), for V vectors of channels.
template <int V, bool kFew, class Combine>
HWY_INLINE void fold_tile(const GridWalk& walk, int64_t channel, int64_t width, float start,
                          const Combine& combine, Epilogue epilogue) {
  constexpr int R = kTileRows;
  Vec sums[R][V];
  CNNSCOPE_EACH_VECTOR sums[r][v] = splat(start);
  const float* const* rows = walk.pointers();
  for (int64_t tap = 0, taps = walk.taps(); tap < taps; ++tap, rows += R) {
    CNNSCOPE_EACH_VECTOR {
      const float* from = rows[r] + channel + v * kLanes;
      sums[r][v] =
          combine(sums[r][v], kFew ? load_few(from, width) : load(from), tap, channel + v * kLanes);
    }
  }
  finish_vectors<R, V, kFew>(sums, walk.rows(), channel, epilogue, width);
}

/// A tile reads its windows in an order that the processor's prefetchers cannot follow. The
/// windows must leave no gaps along a line.
HWY_INLINE void prefetch_next_tile(const GridWalk& walk, const GridAxis& x, int64_t channels) {
  for (int64_t tap = x.taps(); tap <= walk.taps(); tap += x.taps()) {
    const auto end = reinterpret_cast<uintptr_t>(walk.pointers()[tap * kTileRows - 1] + channels);
    prefetch_run(end, kTileRows * x.stride * channels);
  }
}

/// Padding reads as `start`, which must leave a fold unchanged.
template <class Combine>
void fold_windows(const Grid& grid, int64_t channels, const float* input, float start,
                  const Combine& combine, Epilogue epilogue) {
  const int64_t positions = grid.positions();
  const bool prefetches = grid.input_positions() * channels * 4 > 2 * core_cache_bytes() &&
                          grid.axes[2].stride <= grid.axes[2].taps();
  const auto run = [&](int64_t first_tile, int64_t last_tile) HWY_ATTR {
    const Combine local = combine;
    GridWalk walk(grid, input, channels, channels, {.fill = start});
    walk.seek(first_tile * kTileRows);
    for (int64_t tile = first_tile; tile < last_tile; ++tile) {
      walk.next_tile(std::min<int64_t>(kTileRows, positions - tile * kTileRows));
      if (prefetches) prefetch_next_tile(walk, grid.axes[2], channels);
      int64_t c = 0;
      for (; c + 2 * kLanes <= channels; c += 2 * kLanes) {
        fold_tile<2, false>(walk, c, 0, start, local, epilogue);
      }
      if (c + kLanes <= channels) {
        fold_tile<1, false>(walk, c, 0, start, local, epilogue);
        c += kLanes;
      }
      if (c < channels) fold_tile<1, true>(walk, c, channels - c, start, local, epilogue);
    }
  };
  parallel_ranges(ceil_div(positions, kTileRows), kTileRows * channels * grid.taps() / 2, run);
}

/// For groups of G channels, several to a vector: each of a group's inputs is spread over its
/// lanes.
template <int G>
void convolve_in_lanes(const Convolution& convolution, const float* input, const float* packed,
                       Epilogue epilogue) {
  const int64_t channels = convolution.groups * G;
  const int64_t stride = round_up(channels, kLanes);
  const auto weigh = [=](Vec sum, Vec value, int64_t tap, int64_t channel) HWY_ATTR {
    const hn::RebindToSigned<Floats> ints;
    const auto firsts = hn::And(hn::Iota(ints, 0), hn::Set(ints, -G));
    CNNSCOPE_UNROLL
    for (int i = 0; i < G; ++i) {
      const auto lanes = hn::IndicesFromVec(kFloats, hn::Add(firsts, hn::Set(ints, i)));
      sum = hn::MulAdd(G == 1 ? value : hn::TableLookupLanes(value, lanes),
                       load(packed + (tap * G + i) * stride + channel), sum);
    }
    return sum;
  };
  fold_windows(convolution.grid, channels, input, 0, weigh, epilogue);
}

template <int G = 1>
void convolve_groups_of(const Convolution& convolution, const float* input, const float* packed,
                        Epilogue epilogue) {
  if constexpr (2 * G < kLanes) {
    if (convolution.inputs > G)
      return convolve_groups_of<2 * G>(convolution, input, packed, epilogue);
  }
  convolve_in_lanes<G>(convolution, input, packed, epilogue);
}

void run_depthwise(const Convolution& convolution, const float* input, const float* packed,
                   Epilogue epilogue) {
  convolve_groups_of(convolution, input, packed, epilogue);
}

void run_max_pool(const Grid& grid, int64_t channels, const float* input, Epilogue epilogue) {
  const auto keep_larger = [](Vec best, Vec value, int64_t, int64_t)
                               HWY_ATTR { return larger(best, value); };
  fold_windows(grid, channels, input, kLowest, keep_larger, epilogue);
}

/// One position of a window, and its switch in the first channel.
struct Candidate {
  const float* values;
  int32_t number;
};

/// V vectors of channels from `first` on. With kFew, they may pass the `left` that there are.
template <int V, bool kFew>
HWY_INLINE void pick_maxima(std::span<const Candidate> window, int64_t first, int64_t left,
                            const int32_t* channel_numbers, int32_t* switches, float* maxima) {
  const hn::RebindToSigned<Floats> ints;
  const int64_t width = kFew ? left : kLanes;
  Vec best[V];
  hn::Vec<decltype(ints)> numbers[V];
  CNNSCOPE_UNROLL
  for (int v = 0; v < V; ++v) {
    best[v] = splat(kLowest);
    numbers[v] = hn::Set(ints, window.empty() ? 0 : window[0].number);
  }
  for (const Candidate& tap : window) {
    CNNSCOPE_UNROLL
    for (int v = 0; v < V; ++v) {
      const Vec value = load_up_to(tap.values + first + v * kLanes, width);
      const auto wins = hn::Or(value > best[v], hn::IsNaN(value));
      best[v] = hn::IfThenElse(wins, value, best[v]);
      numbers[v] =
          hn::IfThenElse(hn::RebindMask(ints, wins), hn::Set(ints, tap.number), numbers[v]);
    }
  }
  CNNSCOPE_UNROLL
  for (int v = 0; v < V; ++v, first += kLanes) {
    const auto number = hn::Add(numbers[v], hn::LoadU(ints, channel_numbers + first));
    store_up_to(hn::BitCast(kFloats, number), width, reinterpret_cast<float*>(switches + first));
    if (maxima) store_up_to(best[v], width, maxima + first);
  }
}

void run_switches(const Grid& grid, int64_t channels, const float* input,
                  const SwitchNumbering& numbering, int32_t* switches, float* maxima) {
  const GridAxis& z = grid.axes[0];
  const GridAxis& y = grid.axes[1];
  const GridAxis& x = grid.axes[2];
  std::vector<int32_t> channel_numbers(round_up(channels, kLanes));
  for (int64_t c = 0; c < channels; ++c) channel_numbers[c] = c * numbering[4];

  const auto run_line = [&](int64_t line, std::vector<Candidate>& lines,
                            std::vector<Candidate>& taps) HWY_ATTR {
    const int64_t image = line / y.count / z.count;
    lines.clear();
    for (const int64_t dz : z.offsets) {
      for (const int64_t dy : y.offsets) {
        const int64_t in_z = line / y.count % z.count * z.stride + dz;
        const int64_t in_y = line % y.count * y.stride + dy;
        if (in_z < 0 || in_z >= z.input || in_y < 0 || in_y >= y.input) continue;
        lines.push_back({input + ((image * z.input + in_z) * y.input + in_y) * x.input * channels,
                         static_cast<int32_t>(image * numbering[0] + in_z * numbering[1] +
                                              in_y * numbering[2])});
      }
    }
    for (int64_t at = 0; at < x.count; ++at) {
      size_t count = 0;
      for (const Candidate& source : lines) {
        for (const int64_t dx : x.offsets) {
          const int64_t in_x = at * x.stride + dx;
          if (in_x < 0 || in_x >= x.input) continue;
          taps[count++] = {source.values + in_x * channels,
                           static_cast<int32_t>(source.number + in_x * numbering[3])};
        }
      }
      const int64_t row = (line * x.count + at) * channels;
      const std::span<const Candidate> window(taps.data(), count);
      float* const largest = maxima ? maxima + row : nullptr;
      int64_t c = 0;
      for (; c + 2 * kLanes <= channels; c += 2 * kLanes) {
        pick_maxima<2, false>(window, c, 0, channel_numbers.data(), switches + row, largest);
      }
      for (; c < channels; c += kLanes) {
        pick_maxima<1, true>(window, c, channels - c, channel_numbers.data(), switches + row,
                             largest);
      }
    }
  };
  parallel_ranges(grid.positions() / x.count, x.count * channels * grid.taps(),
                  [&](int64_t begin, int64_t end) HWY_ATTR {
                    std::vector<Candidate> lines;
                    std::vector<Candidate> taps(grid.taps());
                    for (int64_t line = begin; line < end; ++line) run_line(line, lines, taps);
                  });
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(run_depthwise);
HWY_EXPORT(run_max_pool);
HWY_EXPORT(run_switches);

bool depthwise_applies(const Convolution& convolution) {
  const int64_t size = convolution.inputs;
  return convolution.groups > 1 && size == convolution.outputs &&
         (size == 1 || (size < vector_shape().lanes && vector_shape().lanes % size == 0));
}

Tensor pack_depthwise(const Convolution& convolution, const WeightView& weights) {
  const int64_t size = convolution.inputs;
  const int64_t stride = round_up(convolution.groups * size, vector_shape().lanes);
  Tensor packed = Tensor::filled({convolution.depth(), stride}, 0);
  for (int64_t term = 0; term < convolution.depth(); ++term) {
    const std::byte* first =
        weights.at(weights.taps[term / size] + term % size * weights.input_stride);
    float* const row = packed.data() + term * stride;
    if (size == 1) {
      copy_matrix({first, 0, weights.group_stride}, 1, convolution.groups, row, stride);
    } else {
      copy_matrix({first, weights.group_stride, weights.output_stride}, convolution.groups, size,
                  row, size);
    }
  }
  return packed;
}

void convolve_depthwise(const Convolution& convolution, const float* input, const float* packed,
                        Epilogue epilogue) {
  HWY_DYNAMIC_DISPATCH(run_depthwise)(convolution, input, packed, epilogue);
}

void max_pool(const Grid& grid, int64_t channels, const float* input, Epilogue epilogue) {
  HWY_DYNAMIC_DISPATCH(run_max_pool)(grid, channels, input, epilogue);
}

void max_pool_switches(const Grid& grid, int64_t channels, const float* input,
                       const SwitchNumbering& numbering, int32_t* switches, float* maxima) {
  HWY_DYNAMIC_DISPATCH(run_switches)(grid, channels, input, numbering, switches, maxima);
}

}  // namespace cnnscope::kernels
#endif
