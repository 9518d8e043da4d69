#include <algorithm>
#include <type_traits>
#include <utility>
#include <vector>

#include "cnnscope/picture.h"
#include "core/error.h"
#include "core/threads.h"
#include "kernels/resample.h"
#include "ops/resize.h"

namespace cnnscope {
namespace {

template <class Sample>
float on_byte_scale(Sample sample) {
  return std::is_same_v<Sample, uint16_t> ? static_cast<float>(sample) / 257 : sample;
}

/// ITU-R 601 luma, with Pillow's weights and, at 8 bits, its rounding.
template <class Sample>
float luma(const Sample* rgb) {
  if constexpr (std::is_same_v<Sample, uint8_t>) {
    return static_cast<float>((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
  } else {
    return (on_byte_scale(rgb[0]) * 19595.0 + on_byte_scale(rgb[1]) * 38470.0 +
            on_byte_scale(rgb[2]) * 7471.0) /
           65536;
  }
}

/// Converts the pixels at `columns` of one row.
template <class Sample>
void convert_pixels(const Picture& picture, int64_t y, std::span<const int64_t> columns,
                    int64_t channels, float* out) {
  const auto* row = reinterpret_cast<const Sample*>(picture.row(y));
  const int64_t stored = picture.channels;
  const bool coloured = stored >= 3;
  if (channels == 3 && coloured) {
    for (const int64_t x : columns) {
#pragma GCC unroll 3
      for (int c = 0; c < 3; ++c) *out++ = on_byte_scale(row[x * stored + c]);
    }
    return;
  }
  for (const int64_t x : columns) {
    const Sample* pixel = row + x * stored;
    if (channels >= 3) {
      for (int c = 0; c < 3; ++c) *out++ = on_byte_scale(pixel[coloured ? c : 0]);
    } else {
      *out++ = coloured ? luma(pixel) : on_byte_scale(pixel[0]);
    }
    if (channels % 2 == 0) *out++ = stored % 2 == 0 ? on_byte_scale(pixel[stored - 1]) : 255;
  }
}

/// A resizing that reads only the positions in `used`, numbered by their place there. Shrinking a
/// large photograph touches few of its pixels.
struct SparseResize {
  SparseResize(int64_t from, int64_t to, const ResizeMethod& method) {
    const AxisMap map = resize_map({.extent = to}, from, method);
    std::vector<bool> read(from);
    for (int64_t i = 0; i < to; ++i) {
      for (const kernels::Tap& tap : map.table[i]) read[tap.index] = true;
    }
    for (int64_t i = 0; i < from; ++i) {
      if (read[i]) used.push_back(i);
    }
    for (int64_t i = 0; i < to; ++i) {
      for (const kernels::Tap& tap : map.table[i]) {
        table.add(std::lower_bound(used.begin(), used.end(), tap.index) - used.begin(), tap.weight);
      }
      table.finish_output();
    }
  }

  std::vector<int64_t> used;
  kernels::TapTable table;
};

}  // namespace

Tensor picture_values(const Picture& picture, int64_t channels, int64_t height, int64_t width,
                      std::string_view method) {
  if (channels < 1 || channels > 4) {
    fail("a picture gives 1 to 4 channels, and {} are needed. Pass a .npy array", channels);
  }
  const ResizeMethod resizing = ResizeMethod::tensorflow(method);
  Tensor result({height, width, channels});
  if (result.size() == 0) return result;
  const SparseResize down(picture.height, height, resizing);
  const SparseResize across(picture.width, width, resizing);
  const auto convert = picture.type == SampleType::uint8    ? convert_pixels<uint8_t>
                       : picture.type == SampleType::uint16 ? convert_pixels<uint16_t>
                                                            : convert_pixels<float>;
  const int64_t line = std::ssize(across.used) * channels;
  parallel_ranges(height, line + width * channels, [&](int64_t begin, int64_t end) {
    std::vector<float> lines;
    std::vector<kernels::Tap> taps;
    for (int64_t y = begin; y < end; ++y) {
      taps.assign(down.table[y].begin(), down.table[y].end());
      lines.resize((taps.size() + 1) * line);
      for (int64_t i = 0; i < std::ssize(taps); ++i) {
        const int64_t source_row = down.used[std::exchange(taps[i].index, i + 1)];
        convert(picture, source_row, across.used, channels, &lines[(i + 1) * line]);
      }
      kernels::blend_rows(lines.data(), line, taps, line, lines.data());
      kernels::resample_row(lines.data(), across.table, channels,
                            result.data() + y * width * channels);
    }
  });
  return result;
}

}  // namespace cnnscope
