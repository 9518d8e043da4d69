// Weights in the form that Winograd's convolution multiplies by.
#if defined(CNNSCOPE_WINOGRAD_WEIGHTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CNNSCOPE_WINOGRAD_WEIGHTS_INL_H
#undef CNNSCOPE_WINOGRAD_WEIGHTS_INL_H
#else
#define CNNSCOPE_WINOGRAD_WEIGHTS_INL_H
#endif

#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"
#include "kernels/convolution.h"
#include "kernels/epilogue-inl.h"
#include "kernels/winograd_transforms-inl.h"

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
      : c(convolution),
        depth(c.grid.axes[0].taps() * c.inputs),
        chunks(ceil_div(c.outputs, kChunk)) {}

  int64_t width(int64_t chunk) const { return std::min(kChunk, c.outputs - chunk * kChunk); }
  int64_t point_values(int64_t chunk) const { return depth * round_up(width(chunk), kLanes); }
  /// A cache line more than the values, so that the points fall in different cache sets.
  int64_t point_stride(int64_t chunk) const { return point_values(chunk) + 16; }
  int64_t chunk_stride() const { return kPoints * point_stride(0); }

  void pack_chunk(const WeightView& weights, int64_t chunk, float* packed) const {
    thread_local Scratch scratch;
    float* const plain = scratch.floats(c.depth() * kPanelWidth);
    const int64_t stride = point_stride(chunk);
    for (int64_t first = 0; first < width(chunk); first += kPanelWidth) {
      const int64_t count = std::min(kPanelWidth, width(chunk) - first);
      const int64_t tap_values = c.inputs * round_up(count, kLanes);
      kernels::pack_panel(c, weights, 0, chunk * kChunk + first, count, plain);
      for (int64_t slice = 0; slice < c.grid.axes[0].taps(); ++slice) {
        const float* from = plain + slice * 9 * tap_values;
        float* to = packed + first * depth + slice * tap_values;
        for (int64_t i = 0; i < tap_values; i += kLanes) {
          Vec across[3][kSide];
          CNNSCOPE_UNROLL
          for (int y = 0; y < 3; ++y) {
            transform_line<3, kSide, Transform<M>::weights>(
                [&](int x) HWY_ATTR { return load(from + (y * 3 + x) * tap_values + i); },
                [&](int x, Vec v) HWY_ATTR { across[y][x] = v; });
          }
          CNNSCOPE_UNROLL
          for (int x = 0; x < kSide; ++x) {
            transform_line<3, kSide, Transform<M>::weights>(
                [&](int y) HWY_ATTR { return across[y][x]; },
                [&](int y, Vec v) HWY_ATTR { store(v, to + (x * kSide + y) * stride + i); });
          }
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

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
