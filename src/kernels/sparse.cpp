#include "kernels/sparse.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <vector>

#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/sparse.cpp"
#include <hwy/foreach_target.h>

#include "kernels/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

// Weights are loaded for only one or two multiply-adds, which only x86's wide vectors can keep up
// with.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

/// Positions in a tile. Neighbours have most of their zeros in common, so where there are registers
/// for two, a term is passed over if both lack it, and each weight that is loaded serves twice.
constexpr int kPositions = kTileVectors / 2;
/// A tile is eight vectors across or more, which hides the multiply-add's latency.
constexpr int kFewestPanels = 8 / kTileVectors;
/// The most input channels in a slice, each of which has a bit in a word.
constexpr int64_t kLongestSlice = 64;

/// A slice's weights for a tile must leave a third of the first-level cache free.
int64_t slice_length() {
  constexpr int64_t kWeightBytes = kLongestSlice * kFewestPanels * kPanelWidth * sizeof(float);
  return 3 * kWeightBytes <= 2 * first_cache_bytes() ? kLongestSlice : kLongestSlice / 2;
}

/// A tile's inputs in one slice, with a bit for each channel that is not zero at every position.
struct Terms {
  const float* values[kPositions];
  uint64_t present;
};

HWY_INLINE Terms find_terms(const float* const* positions, int64_t first, int64_t count) {
  Terms terms{};
  CNNSCOPE_UNROLL
  for (int r = 0; r < kPositions; ++r) terms.values[r] = positions[r] + first;
  for (int64_t i = 0; i < count; i += kLanes) {
    Vec merged = zeros();
    CNNSCOPE_UNROLL
    for (const float* values : terms.values)
      merged = hn::Or(merged, load_up_to(values + i, count - i));
    uint64_t bits = 0;
    hn::StoreMaskBits(kFloats, hn::Not(merged == zeros()), reinterpret_cast<uint8_t*>(&bits));
    terms.present |= bits << i;
  }
  return terms;
}

/// One slice of the inputs against P panels, for a block of positions.
struct SlicePass {
  const Terms* terms;
  /// kPositions for each of `count` tiles.
  const int64_t* rows;
  int64_t count;
  const float* weights;
  int64_t panel_stride;
  /// The terms in this slice, and in a whole one.
  int64_t depth;
  int64_t slice;
  /// The next pass's weights, which are fetched under this one's arithmetic.
  const float* next_weights;
  /// Each position's sums between passes.
  float* sums;
  bool is_first;
  bool is_last;
  int64_t channel;
};

/// Also brings the weights into the first-level cache.
template <int P>
HWY_INLINE bool weights_are_finite(const SlicePass& pass) {
  Vec poison[P * kTileVectors];
  CNNSCOPE_UNROLL
  for (Vec& sum : poison) sum = zeros();
  for (int64_t k = 0; k < pass.depth * kPanelWidth; k += kPanelWidth) {
    CNNSCOPE_UNROLL
    for (int v = 0; v < P * kTileVectors; ++v) {
      const float* panel = pass.weights + v / kTileVectors * pass.panel_stride;
      poison[v] = hn::MulAdd(zeros(), load(panel + k + v % kTileVectors * kLanes), poison[v]);
    }
  }
  CNNSCOPE_UNROLL
  for (int v = 1; v < P * kTileVectors; ++v) poison[0] = poison[0] + poison[v];
  return hn::AllFalse(kFloats, hn::IsNaN(poison[0]));
}

template <int P>
HWY_NOINLINE bool run_pass(const SlicePass pass, Epilogue epilogue) {
  constexpr int R = kPositions;
  constexpr int V = P * kTileVectors;
  constexpr int64_t kRowsAhead = 4 / R;
  if (!weights_are_finite<P>(pass)) return false;
  const float* panels[P];
  CNNSCOPE_UNROLL
  for (int p = 0; p < P; ++p) {
    panels[p] = pass.weights + p * pass.panel_stride;
    // Otherwise the compiler works each address out from the last, inside the loop.
    asm("" : "+r"(panels[p]));
  }
  const int64_t to_fetch = pass.slice * kPanelWidth;
  const int64_t fetched_each = round_up(ceil_div(to_fetch, pass.count), 16);
  for (int64_t row = 0, fetched = 0; row < pass.count; ++row) {
    for (; fetched < std::min((row + 1) * fetched_each, to_fetch); fetched += 16) {
      CNNSCOPE_UNROLL
      for (int p = 0; p < P; ++p) {
        prefetch(reinterpret_cast<uintptr_t>(pass.next_weights) +
                 (p * pass.panel_stride + fetched) * 4);
      }
    }
    if (pass.is_last && row + kRowsAhead < pass.count) {
      CNNSCOPE_UNROLL
      for (int r = 0; r < R; ++r)
        prefetch_results<V>(epilogue, pass.rows[(row + kRowsAhead) * R + r] + pass.channel);
    }
    if (row + 1 < pass.count) {
      CNNSCOPE_UNROLL
      for (const float* values : pass.terms[row + 1].values) {
        CNNSCOPE_UNROLL
        for (int64_t i = 0; i < kLongestSlice; i += 16) hwy::Prefetch(values + i);
      }
    }
    float* const kept = pass.sums + row * R * V * kLanes;
    Vec tile[R][V];
    if (pass.is_first) {
      CNNSCOPE_EACH_VECTOR tile[r][v] = zeros();
    } else {
      CNNSCOPE_EACH_VECTOR tile[r][v] = load(kept + (r * V + v) * kLanes);
    }
    const Terms terms = pass.terms[row];
    for (uint64_t left = terms.present; left != 0; left &= left - 1) {
      const uint64_t k = std::countr_zero(left);
      CNNSCOPE_UNROLL
      for (int v = 0; v < V; ++v) {
        Vec weights = load(panels[v / kTileVectors] + k * kPanelWidth + v % kTileVectors * kLanes);
        // Otherwise the compiler loads them again for each position.
        if constexpr (R > 1) asm("" : "+v"(weights.raw));
        CNNSCOPE_UNROLL
        for (int r = 0; r < R; ++r)
          tile[r][v] = hn::MulAdd(splat(terms.values[r][k]), weights, tile[r][v]);
      }
    }
    if (pass.is_last) {
      finish_vectors(tile, pass.rows + row * R, pass.channel, epilogue);
    } else {
      CNNSCOPE_EACH_VECTOR store(tile[r][v], kept + (r * V + v) * kLanes);
    }
  }
  return true;
}

template <int P = kFewestPanels>
bool run_pass_of(int64_t panels, const SlicePass& pass, Epilogue epilogue) {
  if constexpr (P + 1 < 2 * kFewestPanels) {
    if (panels > P) return run_pass_of<P + 1>(panels, pass, epilogue);
  }
  return run_pass<P>(pass, epilogue);
}

/// Positions [begin, end) by tiles [first_tile, last_tile) of the `tiles` across the outputs.
bool run_sparse_block(const Convolution& c, const float* input, const float* panels,
                      Epilogue epilogue, int64_t begin, int64_t end, int64_t first_tile,
                      int64_t last_tile, int64_t tiles) {
  const int64_t count = ceil_div(end - begin, kPositions);
  const int64_t slice = slice_length();
  const int64_t slices = ceil_div(c.inputs, slice);
  const int64_t passes = c.grid.taps() * slices;
  thread_local std::vector<Terms> terms;
  thread_local std::vector<int64_t> rows;
  terms.resize(passes * count);
  rows.resize(count * kPositions);
  GridWalk walk(c.grid, input, c.inputs, c.outputs, {});
  walk.seek(begin);
  for (int64_t row = 0; row < count; ++row) {
    const int64_t done = row * kPositions;
    const int64_t place = done % kTileRows;
    if (place == 0) walk.next_tile(std::min<int64_t>(kTileRows, end - begin - done));
    std::copy_n(walk.rows() + place, kPositions, rows.data() + done);
    Terms* to = terms.data() + row;
    for (int64_t tap = 0; tap < walk.taps(); ++tap) {
      const float* const* values = walk.pointers() + tap * kTileRows + place;
      for (int64_t i = 0; i < c.inputs; i += slice, to += count) {
        const int64_t length = std::min(slice, c.inputs - i);
        // A constant length is unrolled.
        *to = length == kLongestSlice ? find_terms(values, i, kLongestSlice)
                                      : find_terms(values, i, length);
      }
    }
  }

  thread_local Scratch scratch;
  SlicePass pass{.rows = rows.data(),
                 .count = count,
                 .panel_stride = c.depth() * kPanelWidth,
                 .slice = slice,
                 .sums = scratch.floats(count * kPositions * 2 * kFewestPanels * kPanelWidth)};
  const auto first_panel = [&](int64_t tile) { return c.outputs / kPanelWidth * tile / tiles; };
  for (int64_t tile = first_tile; tile < last_tile; ++tile) {
    pass.channel = first_panel(tile) * kPanelWidth;
    pass.next_weights = panels + first_panel(tile) * pass.panel_stride;
    for (int64_t i = 0; i < passes; ++i) {
      pass.terms = terms.data() + i * count;
      pass.depth = std::min(slice, c.inputs - i % slices * slice);
      pass.is_first = i == 0;
      pass.is_last = i + 1 == passes;
      pass.weights = pass.next_weights;
      pass.next_weights = pass.is_last
                              ? panels + first_panel((tile + 1) % tiles) * pass.panel_stride
                              : pass.weights + pass.depth * kPanelWidth;
      if (!run_pass_of(first_panel(tile + 1) - first_panel(tile), pass, epilogue)) return false;
    }
  }
  return true;
}

bool run_sparse(const Convolution& c, const float* input, const float* panels, Epilogue epilogue) {
  // A block reads all the weights once, and its inputs once for each tile.
  constexpr int64_t kFewestPositions = 48;
  constexpr int64_t kMostPositions = int64_t{112} * kPositions;
  const int64_t positions = c.grid.positions();
  const int64_t threads = useful_threads(c);
  const int64_t tiles = c.outputs / kPanelWidth / kFewestPanels;
  const bool shares_weights = positions < threads * kFewestPositions && tiles >= threads;
  const int64_t bands = shares_weights ? std::min(tiles, threads * (positions < 64 ? 2 : 1)) : 1;
  const int64_t blocks = std::min(
      positions, round_up(ceil_div(positions, kMostPositions), shares_weights ? 1 : threads));
  std::atomic<bool> finite = true;
  parallel_for(bands * blocks, [&](int64_t task) {
    const int64_t band = task / blocks;
    const int64_t block = task % blocks;
    if (!run_sparse_block(c, input, panels, epilogue, positions * block / blocks,
                          positions * (block + 1) / blocks, tiles * band / bands,
                          tiles * (band + 1) / bands, tiles)) {
      finite = false;
    }
  });
  return finite;
}

/// About how many of the taps fall on the input. The padding's are zeros too.
double share_inside(const Grid& grid) {
  double share = 1;
  for (const GridAxis& axis : grid.axes) {
    int64_t inside = 0;
    for (const int64_t offset : axis.offsets) {
      inside += std::clamp<int64_t>(ceil_div(axis.input - offset, axis.stride), 0, axis.count) -
                std::clamp<int64_t>(ceil_div(-offset, axis.stride), 0, axis.count);
    }
    share *= static_cast<double>(inside) / static_cast<double>(axis.count * axis.taps());
  }
  return share;
}

bool has_enough_zeros(const Convolution& c, const float* input) {
  if (c.groups != 1 || c.grid.taps() == 0 || c.inputs < 32 || c.outputs % kPanelWidth != 0 ||
      c.outputs < kFewestPanels * kPanelWidth || c.grid.positions() < 16 ||
      c.grid.input_positions() == 0) {
    return false;
  }
  constexpr int64_t kSamples = 24;
  const int64_t step = std::min(c.grid.axes[2].stride, c.grid.input_positions() - 1) * c.inputs;
  const float* const neighbours[] = {input, input + step};
  const int64_t last = c.grid.input_positions() * c.inputs - step - 32;
  int64_t present = 0;
  for (int64_t i = 0; i < kSamples; ++i) {
    // Steps of the golden ratio fall evenly over both positions and channels.
    const double share = std::fmod(0.6180339887 * (i + 1), 1.0);
    present +=
        std::popcount(find_terms(neighbours, static_cast<int64_t>(share * last), 32).present);
  }
  // A term costs more than it does in a full tile, above all in a tile of one position.
  const double most_present = kPositions > 1 && slice_length() == kLongestSlice ? 0.82 : 0.66;
  return present * share_inside(c.grid) < most_present * kSamples * 32;
}

#else

bool run_sparse(const Convolution&, const float*, const float*, Epilogue) { return false; }
bool has_enough_zeros(const Convolution&, const float*) { return false; }

#endif

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(has_enough_zeros);
HWY_EXPORT(run_sparse);

bool sparse_pays(const Convolution& convolution, const float* input) {
  return HWY_DYNAMIC_DISPATCH(has_enough_zeros)(convolution, input);
}

bool convolve_sparse(const Convolution& convolution, const float* input, const float* panels,
                     Epilogue epilogue) {
  return HWY_DYNAMIC_DISPATCH(run_sparse)(convolution, input, panels, epilogue);
}

}  // namespace cnnscope::kernels
#endif
