#include "kernels/convolution.h"

#include <algorithm>

#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/convolution.cpp"
#include <hwy/foreach_target.h>

#include "kernels/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

VectorShape target_vector_shape() { return {kLanes, kPanelWidth}; }

/// One tile of positions by `width` output channels of one group, V vectors at a time.
/// Returns where the next panel starts.
template <int R, int V>
HWY_NOINLINE const float* convolve_tile(const GridWalk& walk, int64_t shift, int64_t depth,
                                        const float* panel, int64_t channel, int64_t width,
                                        Lookahead& lookahead, int64_t next_tile,
                                        Epilogue epilogue) {
  Lookahead ahead = lookahead;
  const float* const* const first = walk.pointers();
  const float* const* const last = first + walk.taps() * walk.height();
  // A tall tile has no register left for fetching as it goes.
  if constexpr (R > kTileRows) {
    prefetch_run(ahead.address, std::min<int64_t>(ahead.step * walk.taps() * depth / 8, 64 * R));
  }
  for (; width > 0; width -= V * kLanes, channel += V * kLanes) {
    if (next_tile > 0) prefetch_results<R * V>(epilogue, next_tile + channel * R);
    Vec sums[R][V];
    CNNSCOPE_EACH_VECTOR sums[r][v] = zeros();
    for (const float* const* rows = first; rows != last; rows += walk.height()) {
      accumulate(sums, rows, shift, depth, panel, ahead);
    }
    finish_tile(sums, walk.rows(), channel, width, epilogue);
  }
  lookahead = ahead;
  return panel;
}

/// Work is cut into blocks of positions and bands of panels. A band stays in the second-level
/// cache while a block's tiles pass over it, each tile's inputs staying in the first.
class DirectConvolution {
 public:
  DirectConvolution(const Convolution& convolution, const float* input, const float* panels,
                    Epilogue epilogue)
      : c_(convolution),
        input_(input),
        panels_(panels),
        epilogue_(epilogue),
        group_panels_(ceil_div(c_.outputs, kPanelWidth)),
        group_values_(c_.depth() * round_up(c_.outputs, kLanes)) {}

  void run() const {
    const int64_t cache_values = core_cache_bytes() / sizeof(float);
    const int64_t panel_count = c_.groups * group_panels_;
    const int64_t weight_values = c_.groups * group_values_;
    const int64_t positions = c_.grid.positions();
    const int64_t tiles = ceil_div(positions, kTileRows);
    const int64_t threads = useful_threads(c_);
    // A third each for this band, the next one, and the inputs and outputs passing through.
    int64_t bands = std::clamp<int64_t>(ceil_div(weight_values, cache_values / 3), 1, panel_count);
    const auto position = [&](int64_t block, int64_t blocks) {
      // Tiles cover any even count exactly.
      return std::min(positions, ceil_div(positions, 2) * block / blocks * 2);
    };

    const int64_t input_values = c_.grid.input_positions() * c_.groups * c_.inputs;
    if (bands > 1 && tiles < threads * kTilesToHideWeights) {
      // Too few positions to go round, so threads share out the weights.
      bands = std::min(round_up(bands, threads), panel_count);
      const int64_t blocks = std::min(tiles, ceil_div(4 * threads, bands));
      return parallel_for(bands * blocks, [&](int64_t task) {
        const int64_t block = task % blocks;
        run_block(position(block, blocks), position(block + 1, blocks), task / blocks, bands);
      });
    }
    // Each block reads every band again, so it must be long enough to pay for that.
    const int64_t wanted = bands == 1 ? (threads == 1 ? 1 : 8 * threads)
                                      : std::min(ceil_div(input_values, cache_values / 3),
                                                 tiles / (2 * kTilesToHideWeights));
    const int64_t blocks = std::min(tiles, round_up(std::max<int64_t>(wanted, 1), threads));
    parallel_for(blocks, [&](int64_t block) {
      for (int64_t band = 0; band < bands; ++band) {
        run_block(position(block, blocks), position(block + 1, blocks), band, bands);
      }
    });
  }

 private:
  /// Tiles whose arithmetic takes as long as fetching their weights from main memory.
  static constexpr int64_t kTilesToHideWeights = 8;

  int64_t panel_offset(int64_t panel) const {
    return panel / group_panels_ * group_values_ + panel % group_panels_ * c_.depth() * kPanelWidth;
  }

  void run_block(int64_t begin, int64_t end, int64_t band, int64_t bands) const {
    const int64_t panel_count = c_.groups * group_panels_;
    const int64_t first = panel_count * band / bands;
    const int64_t last = panel_count * (band + 1) / bands;
    const int64_t band_values = panel_offset(last) - panel_offset(first);
    const int64_t steps = ceil_div(end - begin, kTileRows) * (last - first) * c_.depth();
    Lookahead ahead =
        Lookahead::over(panels_ + panel_offset(last % panel_count), band_values, steps);
    // One band's weights stay in the cache, so what is fetched is the next tile's newest inputs.
    const int64_t channels = c_.groups * c_.inputs;
    const int height =
        2 * c_.outputs <= kPanelWidth && c_.groups == 1 && bands == 1 ? kTallTileRows : kTileRows;
    const uintptr_t tile_step = Lookahead::over(input_, height * c_.grid.axes[2].stride * channels,
                                                panel_count * c_.depth())
                                    .step;
    const float* const first_panel = panels_ + panel_offset(first);
    const int64_t first_group = first / group_panels_;
    const int64_t first_output = first % group_panels_ * kPanelWidth;

    GridWalk walk(c_.grid, input_, channels, c_.groups * c_.outputs,
                  {.join = c_.groups == 1, .height = height});
    walk.seek(begin);
    for (int rows = 0; begin < end; begin += rows) {
      rows = end - begin >= kTallTileRows ? height : next_tile_rows(end - begin);
      walk.next_tile(rows);
      if (bands == 1 && walk.taps() > 0) {
        const float* const newest = walk.pointers()[walk.taps() * height - 1];
        ahead = {reinterpret_cast<uintptr_t>(newest + walk.joined() * channels), tile_step};
      }
      const int64_t next_tile = bands == 1 ? walk.rows()[height - 1] + c_.groups * c_.outputs : 0;
      const float* panel = first_panel;
      int64_t group = first_group;
      int64_t output = first_output;
      for (int64_t left = last - first; left > 0;) {
        const int64_t width = whole_panels(std::min(left * kPanelWidth, c_.outputs - output));
        with_tile_shape(rows, width, [&](auto r, auto v) HWY_ATTR {
          panel =
              convolve_tile<r, v>(walk, group * c_.inputs, walk.joined() * c_.inputs, panel,
                                  group * c_.outputs + output, width, ahead, next_tile, epilogue_);
        });
        left -= (width + kPanelWidth - 1) / kPanelWidth;
        output += width;
        if (output < c_.outputs) continue;
        output = 0;
        ++group;
      }
    }
  }

  const Convolution& c_;
  const float* input_;
  const float* panels_;
  Epilogue epilogue_;
  int64_t group_panels_;
  int64_t group_values_;
};

void run_convolution(const Convolution& convolution, const float* input, const float* panels,
                     Epilogue epilogue) {
  DirectConvolution(convolution, input, panels, epilogue).run();
}

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(target_vector_shape);
HWY_EXPORT(run_convolution);

int useful_threads(const Convolution& c, int64_t count) {
  // Fewer vector multiply-adds than this take less time than moving the inputs to another core.
  constexpr int64_t kSmallestSharedWork = 100'000;
  const int64_t vectors = count * c.groups * ceil_div(c.outputs, vector_shape().lanes);
  return c.grid.positions() * c.depth() * vectors < kSmallestSharedWork ? 1 : thread_count();
}

VectorShape vector_shape() { return HWY_DYNAMIC_DISPATCH(target_vector_shape)(); }

void convolve(const Convolution& convolution, const float* input, const float* panels,
              Epilogue epilogue) {
  HWY_DYNAMIC_DISPATCH(run_convolution)(convolution, input, panels, epilogue);
}

}  // namespace cnnscope::kernels
#endif
