// The tiles of Winograd's convolution, and their inputs in the form that it multiplies.
#if defined(CNNSCOPE_WINOGRAD_INPUTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CNNSCOPE_WINOGRAD_INPUTS_INL_H
#undef CNNSCOPE_WINOGRAD_INPUTS_INL_H
#else
#define CNNSCOPE_WINOGRAD_INPUTS_INL_H
#endif

#include <algorithm>
#include <vector>

#include "core/memory.h"
#include "core/shape.h"
#include "kernels/convolution.h"
#include "kernels/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {

inline int64_t dilation_of(const GridAxis& axis) { return axis.offsets[1] - axis.offsets[0]; }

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

template <int M>
class WinogradInputs {
 public:
  WinogradInputs(const Convolution& convolution, const float* input)
      : c_(convolution),
        input_(input),
        padding_(c_.inputs),
        ys_(tile_origins(c_.grid.axes[1], M)),
        xs_(tile_origins(c_.grid.axes[2], M)),
        row_stride_(round_up(c_.grid.axes[0].taps() * c_.inputs, kLanes)) {}

  /// From one tile's terms to the next's.
  int64_t row_stride() const { return row_stride_; }

  /// Valid until this thread's next call.
  Block transformed(int64_t first, int64_t count) const {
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
    transform_inputs(block);
    return block;
  }

  /// Fetches the part of a tile's inputs that the tiles before it do not read.
  void prefetch_tile(int64_t tile) const {
    const auto& [z, y, x] = c_.grid.axes;
    const Place at = place_of(tile);
    const int64_t plane = at.image * z.input + at.z * z.stride + z.offsets.back();
    const int64_t pixel = (plane * y.input + at.y + y.offsets[2]) * x.input + at.x + x.offsets[2];
    for (int i = 0; i < M * M; ++i) {
      const int64_t step = i / M * dilation_of(y) * x.input + i % M * dilation_of(x);
      prefetch_run(reinterpret_cast<uintptr_t>(input_) + (pixel + step) * c_.inputs * 4, c_.inputs);
    }
  }

 private:
  static constexpr int kSide = M + 2;
  static constexpr int kPoints = kSide * kSide;
  /// What the first-level cache holds of the inputs between their two transforms.
  static constexpr int64_t kStripValues = 6144;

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

  Target target_of(const Place& at) const {
    const GridAxis& z = c_.grid.axes[0];
    const GridAxis& y = c_.grid.axes[1];
    const GridAxis& x = c_.grid.axes[2];
    const int64_t line =
        (at.image * z.output + z.first + at.z * z.step) * y.output + y.first + at.y * y.step;
    return {(line * x.output + x.first + at.x * x.step) * c_.outputs,
            ceil_div(y.count - at.y, dilation_of(y)), ceil_div(x.count - at.x, dilation_of(x))};
  }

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
  const float* input_;
  std::vector<float> padding_;
  std::vector<int64_t> ys_;
  std::vector<int64_t> xs_;
  int64_t row_stride_;
};

}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
