// Kernels as a figure.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cnnscope/figure.h"
#include "core/shape.h"
#include "core/text.h"
#include "render/gallery.h"
#include "render/raster.h"

namespace cnnscope {
namespace {

/// A page holds this many mosaics, or tiles in one mosaic, and four times as many single tiles.
constexpr int64_t kMostShown = 64;
constexpr int64_t kLongestMatrixSide = 1024;

/// A kernel as (slices, height, width, inputs, filters).
struct KernelView {
  explicit KernelView(const Tensor& kernel) : values(kernel.data()) {
    Shape shape = kernel.shape();
    shape.insert(shape.begin(), 5 - shape.size(), 1);
    std::tie(slices, height, width, inputs, filters) =
        std::tie(shape[0], shape[1], shape[2], shape[3], shape[4]);
  }

  float at(int64_t tap, int64_t input, int64_t filter) const {
    return values[(tap * inputs + input) * filters + filter];
  }

  const float* values;
  int64_t slices = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t inputs = 0;
  int64_t filters = 0;
};

/// Blue for the most negative, red for the most positive.
struct WeightColours {
  Rgb operator()(float weight) const {
    return colour_at(palette, std::isfinite(weight) ? 0.5F + 0.5F * weight / peak : 0.5F);
  }

  float peak;
  Palette palette = colour_map("RdBu_r");
};

void fill_square(Picture& picture, int64_t top, int64_t left, int64_t side, Rgb colour) {
  outline(picture, {left, top, side, side}, colour, side);
}

Picture colour_filter(const KernelView& kernel, int64_t filter, bool bgr) {
  Tensor pixels(Shape{kernel.height, kernel.width, 3});
  for (int64_t i = 0; i < pixels.size(); ++i) {
    pixels.data()[i] = kernel.at(i / 3, bgr ? 2 - i % 3 : i % 3, filter);
  }
  const float peak = robust_peak(pixels.values(), 0);
  for (float& value : pixels.values()) value = 127.5F * (1 + value / peak);
  return scaled_picture(pixel_picture(pixels),
                        std::max<int64_t>(84 / std::max(kernel.height, kernel.width), 3));
}

/// A tile for each input, and for each slice of a 3-D kernel.
Picture filter_mosaic(const KernelView& kernel, int64_t filter, int64_t inputs,
                      const WeightColours& colours) {
  const int64_t tiles = inputs * kernel.slices;
  const int64_t across =
      round_up(std::clamp<int64_t>(std::ceil(std::sqrt(1.0 * tiles * kernel.height / kernel.width)),
                                   1, tiles),
               kernel.slices);
  const int64_t down = ceil_div(tiles, across);
  const int64_t zoom = std::max<int64_t>(
      (tiles == 1 ? 64 : 120) / std::max(across * kernel.width, down * kernel.height), 2);
  constexpr int64_t kGap = 2;
  const int64_t tile_height = kernel.height * zoom + kGap;
  const int64_t tile_width = kernel.width * zoom + kGap;
  Picture mosaic =
      plain_picture(down * tile_height + kGap, across * tile_width + kGap, {205, 205, 210});
  const int64_t taps = kernel.height * kernel.width;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      fill_square(
          mosaic, kGap + tile / across * tile_height + tap / kernel.width * zoom,
          kGap + tile % across * tile_width + tap % kernel.width * zoom, zoom,
          colours(kernel.at(tile % kernel.slices * taps + tap, tile / kernel.slices, filter)));
    }
  }
  return mosaic;
}

Picture weight_matrix(const KernelView& kernel, int64_t inputs, int64_t filters,
                      const WeightColours& colours) {
  const int64_t zoom = std::clamp<int64_t>(kLongestMatrixSide / std::max(inputs, filters), 1, 24);
  Picture matrix(filters * zoom, inputs * zoom, 3);
  for (int64_t filter = 0; filter < filters; ++filter) {
    for (int64_t input = 0; input < inputs; ++input) {
      fill_square(matrix, filter * zoom, input * zoom, zoom, colours(kernel.at(0, input, filter)));
    }
  }
  return matrix;
}

std::string share_shown(int64_t shown, int64_t all, std::string_view noun) {
  if (shown < all) return fmt::format("the first {} of {} {}s", shown, all, noun);
  return counted(all, noun);
}

}  // namespace

Figure draw(const Filters& filters) {
  const KernelView kernel(filters.kernel);
  const bool is_matrix = !filters.in_colour && kernel.slices * kernel.height * kernel.width == 1;
  const bool single_tiles = filters.in_colour || kernel.inputs == 1;
  const int64_t inputs =
      std::min(kernel.inputs,
               is_matrix ? kLongestMatrixSide : std::max<int64_t>(kMostShown / kernel.slices, 1));
  const int64_t shown = std::min(kernel.filters, is_matrix      ? kLongestMatrixSide
                                                 : single_tiles ? 4 * kMostShown
                                                                : kMostShown);
  // A few large weights would leave all others white.
  const WeightColours colours{robust_peak(filters.kernel.values(), 0.002)};

  PageText text{"Filters: " + filters.layer,
                {"kernel " + to_string(filters.kernel.shape()),
                 share_shown(shown, kernel.filters, "filter")}};
  if (filters.in_colour) {
    text.notes.emplace_back("in colour, each at its own contrast, with grey for 0");
  } else {
    text.notes.push_back(share_shown(inputs, kernel.inputs, "input"));
    text.scale = {{number_label(-colours.peak), "0", number_label(colours.peak)}, "weight"};
  }
  std::vector<Panel> panels;
  if (is_matrix) {
    text.notes.emplace_back("a row for each filter");
    panels.push_back({{weight_matrix(kernel, inputs, shown, colours)}, ""});
  }
  for (int64_t filter = 0; !is_matrix && filter < shown; ++filter) {
    panels.push_back({{filters.in_colour ? colour_filter(kernel, filter, filters.bgr)
                                         : filter_mosaic(kernel, filter, inputs, colours)},
                      std::to_string(filter)});
  }
  return figure_of(draw_gallery(text, panels, colours.palette));
}

}  // namespace cnnscope
