#include <algorithm>
#include <type_traits>
#include <utility>
#include <vector>

#include "cnnscope/picture.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"
#include "kernels/resample.h"
#include "kernels/transpose.h"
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
  if constexpr (std::is_same_v<Sample, uint8_t>) {
    const int64_t count = std::ssize(columns);
    if (channels == stored && count > 0 && columns.back() - columns[0] < count)
      return kernels::widen_bytes(row + columns[0] * stored, count * stored, out);
  }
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
  SparseResize(int64_t from, const Placement& placement, int axis, const ResizeMethod& method) {
    const int64_t to = placement.size[axis];
    const AxisMap map = resize_map({.extent = placement.scaled[axis]}, from, method)
                            .window(placement.first[axis], to);
    std::vector<bool> read(from);
    for (int64_t i = 0; i < to; ++i) {
      for (const kernels::Tap& tap : map.table[i]) read[tap.index] = true;
    }
    std::vector<int64_t> places(from);
    for (int64_t i = 0; i < from; ++i) {
      places[i] = std::ssize(used);
      if (read[i]) used.push_back(i);
    }
    for (int64_t i = 0; i < to; ++i) {
      for (const kernels::Tap& tap : map.table[i]) table.add(places[tap.index], tap.weight);
      table.finish_output();
    }
  }

  std::vector<int64_t> used;
  kernels::TapTable table;
};

constexpr std::string_view kPillow = "pillow-";

/// Pillow's filters are TensorFlow's, widened when they shrink.
ResizeMethod resize_method(std::string_view name) {
  if (name == "pillow-lanczos") return ResizeMethod::tensorflow("lanczos3", true);
  const bool is_pillows =
      name == "pillow-nearest" || name == "pillow-bilinear" || name == "pillow-bicubic";
  try {
    return ResizeMethod::tensorflow(name.substr(is_pillows ? kPillow.size() : 0), is_pillows);
  } catch (const UsageError& error) {
    fail<UsageError>("{}; or pillow-nearest, pillow-bilinear, pillow-bicubic or pillow-lanczos",
                     error.what());
  }
}

/// Resizes rows of a picture into `result`, in one order of the two passes.
struct Resizer {
  void convert(int64_t used_row, float* out) const {
    const auto convert_row = picture.type == SampleType::uint8    ? convert_pixels<uint8_t>
                             : picture.type == SampleType::uint16 ? convert_pixels<uint16_t>
                                                                  : convert_pixels<float>;
    convert_row(picture, down.used[used_row], across.used, channels, out);
  }

  void down_then_across(Tensor& result) const {
    const int64_t line = std::ssize(across.used) * channels;
    const int64_t row = across.table.outputs() * channels;
    parallel_ranges(down.table.outputs(), line + row, [&](int64_t begin, int64_t end) {
      std::vector<float> lines;
      std::vector<kernels::Tap> taps;
      for (int64_t y = begin; y < end; ++y) {
        taps.assign(down.table[y].begin(), down.table[y].end());
        lines.resize((taps.size() + 1) * line);
        for (int64_t i = 0; i < std::ssize(taps); ++i)
          convert(std::exchange(taps[i].index, i + 1), &lines[(i + 1) * line]);
        kernels::blend_rows(lines.data(), line, taps, line, lines.data());
        kernels::resample_row(lines.data(), across.table, channels, result.data() + y * row);
      }
    });
  }

  /// As Pillow does it, which keeps whole levels from 0 to 255 after each pass.
  void across_then_down(Tensor& result) const {
    const int64_t line = std::ssize(across.used) * channels;
    const int64_t row = across.table.outputs() * channels;
    const auto to_bytes = [&](float* values, int64_t count) {
      if (picture.type == SampleType::uint8) kernels::round_to_bytes(values, count);
    };
    // A pixel fills little of a vector, so a band of rows is transposed and resized together.
    constexpr int64_t kBand = 16;
    const int64_t rows = std::ssize(down.used);
    Tensor narrowed({rows, row});
    parallel_ranges(ceil_div(rows, kBand), kBand * (line + row), [&](int64_t begin, int64_t end) {
      Tensor band({kBand, std::max(line, row)});
      Tensor columns({line, kBand});
      for (int64_t y = begin * kBand; y < std::min(end * kBand, rows); y += kBand) {
        const int64_t count = std::min(kBand, rows - y);
        for (int64_t i = 0; i < count; ++i) convert(y + i, band.data() + i * line);
        kernels::copy_matrix({band.data(), 1, line}, line, count, columns.data(), count);
        kernels::resample_row(columns.data(), across.table, channels * count, band.data());
        to_bytes(band.data(), count * row);
        kernels::copy_matrix({band.data(), 1, count}, count, row, narrowed.data() + y * row, row);
      }
    });
    parallel_ranges(down.table.outputs(), 4 * row, [&](int64_t begin, int64_t end) {
      for (int64_t y = begin; y < end; ++y) {
        kernels::blend_rows(narrowed.data(), row, down.table[y], row, result.data() + y * row);
        to_bytes(result.data() + y * row, row);
      }
    });
  }

  /// Fills the positions that read nothing.
  void fill_margins(std::span<const float> fill, float* out) const {
    for (int64_t y = 0; y < down.table.outputs(); ++y) {
      for (int64_t x = 0; x < across.table.outputs(); ++x, out += channels) {
        if (!down.table[y].empty() && !across.table[x].empty()) continue;
        for (int64_t c = 0; c < channels; ++c) out[c] = fill[c % fill.size()];
      }
    }
  }

  const Picture& picture;
  int64_t channels;
  SparseResize down;
  SparseResize across;
};

}  // namespace

void check_resize_method(std::string_view method) { resize_method(method); }

Tensor picture_values(const Picture& picture, int64_t channels, const Placement& placement,
                      std::string_view method, std::span<const float> fill) {
  if (channels < 1 || channels > 4) {
    fail("a picture gives 1 to 4 channels, and {} are needed. Pass a .npy array", channels);
  }
  const ResizeMethod resizing = resize_method(method);
  Tensor result({placement.size[0], placement.size[1], channels});
  if (result.size() == 0) return result;
  const Resizer resizer{picture,
                        channels,
                        {picture.height, placement, 0, resizing},
                        {picture.width, placement, 1, resizing}};
  method.starts_with(kPillow) ? resizer.across_then_down(result) : resizer.down_then_across(result);
  if (!fill.empty() && placement.scaled != placement.size)
    resizer.fill_margins(fill, result.data());
  return result;
}

}  // namespace cnnscope
