#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/shape.h"
#include "core/threads.h"
#include "features/maps/figures.h"
#include "kernels/resample.h"

namespace cnnscope {
namespace {

/// Small maps are enlarged until the figure has about this many pixels.
constexpr double kComfortablePixels = 0.9e6;
constexpr int64_t kSmallestTile = 28;
constexpr int64_t kLargestEnlargedTile = 448;
/// Larger figures are shrunk: browsers and viewers labour past these.
constexpr double kMostPixels = 36e6;
constexpr int64_t kLongestTile = 8192;
/// Narrower tiles are numbered along the edges of the grid.
constexpr int64_t kNarrowestLabelledTile = 48;
constexpr int64_t kLabelHeight = 20;

/// Means over boxes of `down` by `across` positions. NaN and infinity spread to their box.
Tensor shrunk(const Tensor& maps, int64_t down, int64_t across) {
  if (down == 1 && across == 1) return maps;
  const auto boxes = [](int64_t extent, int64_t size) {
    kernels::TapTable table;
    for (int64_t first = 0; first < extent; first += size) {
      const int64_t count = std::min(size, extent - first);
      for (int64_t i = 0; i < count; ++i) table.add(first + i, 1.0F / static_cast<float>(count));
      table.finish_output();
    }
    return table;
  };
  const kernels::TapTable rows = boxes(maps.shape()[0], down);
  const kernels::TapTable columns = boxes(maps.shape()[1], across);
  const int64_t channels = maps.shape()[2];
  const int64_t line = maps.shape()[1] * channels;
  Tensor result({rows.outputs(), columns.outputs(), channels});
  parallel_ranges(rows.outputs(), down * line, [&](int64_t begin, int64_t end) {
    Tensor blended({line});
    for (int64_t y = begin; y < end; ++y) {
      kernels::blend_rows(maps.data(), line, rows[y], line, blended.data());
      kernels::resample_row(blended.data(), columns, channels,
                            result.data() + y * columns.outputs() * channels);
    }
  });
  return result;
}

/// A content's levels in a figure_palette, and the text that explains them.
struct ColouredMaps {
  ColouredMaps(const SheetContent& content, int64_t shrink_down, int64_t shrink_across)
      : text(content.text) {
    const Tensor values = shrunk(content.values, shrink_down, shrink_across);
    height = values.shape()[0];
    width = values.shape()[1];
    planes = to_levels(values, content.statistics, content.normalization,
                       {ink::kLevels, 0, ink::kLevels - 1, ink::kInfinity, ink::kNaN});
    text.scale = scale_labels(content.statistics, content.normalization);
    if (values.size() < content.values.size()) {
      text.notes.push_back(
          fmt::format("a pixel is the mean of {} × {}", shrink_down, shrink_across));
    }
  }

  int64_t height;
  int64_t width;
  LevelPlanes planes;
  PageText text;
};

/// The tiles of one row of a grid.
TileRow grid_row(const LevelPlanes& planes, const Shape& maps, int64_t first, int64_t columns) {
  return {.first = planes.plane(first),
          .count = std::min(columns, maps[2] - first),
          .tile_stride = planes.stride,
          .height = maps[0],
          .width = maps[1],
          .row_stride = maps[1]};
}

int64_t tile_zoom(const Shape& maps, int64_t smallest) {
  const int64_t side = std::max(maps[0], maps[1]);
  const int64_t comfortable = std::lround(std::sqrt(kComfortablePixels / element_count(maps)));
  return std::max(ceil_div(smallest, side), std::min(comfortable, kLargestEnlargedTile / side));
}

TextLine tile_label(const ChannelStatistics& channel, int64_t number, int64_t room) {
  using Kind = ChannelStatistics::Kind;
  const std::string text = std::to_string(number);
  if (channel.kind == Kind::dead || channel.kind == Kind::constant) {
    TextLine full(text + (channel.kind == Kind::dead ? " silent" : " constant"), Font::label);
    if (full.width <= room) return full;
  }
  return {text, Font::label};
}

}  // namespace

int64_t grid_columns(const Shape& maps) {
  constexpr double kAspect = 1.5;
  const int64_t channels = maps[2];
  const double ideal = std::sqrt(kAspect * channels * maps[0] / maps[1]);
  // Full rows are worth a less pleasant shape.
  const auto fault = [&](int64_t columns) {
    return std::abs(std::log(columns / ideal)) + (channels % columns == 0 ? 0 : 0.45);
  };
  int64_t best = std::clamp<int64_t>(std::llround(ideal), 1, channels);
  const int64_t most = std::min(channels, 2 * best);
  for (int64_t columns = ceil_div(best, 2); columns <= most; ++columns) {
    if (channels % columns == 0 && fault(columns) < fault(best)) best = columns;
  }
  return best;
}

Canvas draw_bare(const SheetContent& content, int64_t columns) {
  const Shape& maps = content.values.shape();
  LevelRange range;
  Palette palette = content.colours;
  if (!content.statistics.all_finite()) {
    // The two end levels join their neighbours, which frees an index for each marker.
    range = {.lowest = 1, .highest = 254, .infinity = 0, .nan = 255};
    palette[range.infinity] = infinity_colour(content.colours);
    palette[range.nan] = nan_colour();
  }
  const LevelPlanes planes =
      to_levels(content.values, content.statistics, content.normalization, range);
  Canvas canvas(ceil_div(maps[2], columns) * maps[0], columns * maps[1], palette, range.lowest);
  for (int64_t first = 0; first < maps[2]; first += columns) {
    canvas.tiles(0, first / columns * maps[0], grid_row(planes, maps, first, columns));
  }
  return canvas;
}

Canvas draw_grid(const SheetContent& content, int64_t columns) {
  const Shape& full = content.values.shape();
  const int64_t shrink =
      std::max<int64_t>(std::ceil(std::sqrt(content.values.size() / kMostPixels)),
                        ceil_div(std::max(full[0], full[1]), kLongestTile));
  const ColouredMaps coloured(content, shrink, shrink);
  const Shape maps = {coloured.height, coloured.width, full[2]};
  // The numbers of chosen channels do not follow from their places, so each needs its own.
  const bool are_chosen = !content.chosen.empty();
  const int64_t zoom = tile_zoom(maps, are_chosen ? kNarrowestLabelledTile : kSmallestTile);
  const int64_t tile_width = maps[1] * zoom;
  const bool label_each = are_chosen || tile_width >= kNarrowestLabelledTile;
  const int64_t gap = std::clamp<int64_t>(tile_width / 14, 3, 12);
  const int64_t pitch_across = std::max(tile_width, label_each ? kNarrowestLabelledTile : 0) + gap;
  const int64_t pitch_down = maps[0] * zoom + (label_each ? kLabelHeight + gap / 2 : gap);
  const int64_t rows = ceil_div(maps[2], columns);
  const int64_t number_width =
      TextLine(std::string(std::to_string(maps[2]).size(), '0'), Font::label).width;
  const int64_t gutter = label_each ? 0 : number_width + 8;

  Page page(coloured.text, content.colours, kLabelHeight + (rows - 1) * pitch_down + maps[0] * zoom,
            gutter + columns * pitch_across - gap);
  const int64_t left = page.left + gutter;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = row * columns;
    const int64_t top = page.top + kLabelHeight + row * pitch_down;
    TileRow tiles = grid_row(coloured.planes, maps, first, columns);
    tiles.zoom_down = tiles.zoom_across = zoom;
    tiles.gap = pitch_across - tile_width;
    page.canvas.tiles(left, top, tiles);
    for (int64_t i = 0; label_each && i < tiles.count; ++i) {
      page.canvas.text(left + i * pitch_across, top - 5,
                       tile_label(content.statistics.channels[first + i],
                                  content.number_of(first + i), tile_width),
                       ink::kMuted);
    }
    if (!label_each && row % ceil_div(kLabelHeight, pitch_down) == 0) {
      page.canvas.text(left - 8, top + maps[0] * zoom / 2 + 5, {std::to_string(first), Font::label},
                       ink::kMuted, Align::right);
    }
  }
  const int64_t every =
      ceil_div(TextLine(fmt::format("+{}", columns), Font::label).width + 4, pitch_across);
  for (int64_t column = 0; !label_each && column < columns; column += every) {
    page.canvas.text(left + column * pitch_across + tile_width / 2, page.top + kLabelHeight - 6,
                     {fmt::format("+{}", column), Font::label}, ink::kMuted, Align::centre);
  }
  return std::move(page.canvas);
}

Canvas draw_sequence(const SheetContent& content) {
  constexpr int64_t kWidth = 1400;
  constexpr int64_t kHeight = 800;
  constexpr int64_t kLargestCell = 32;
  const int64_t length = content.values.shape()[1];
  const int64_t channels = content.values.shape()[2];
  const ColouredMaps coloured(content, 1, ceil_div(length, kLongestTile));
  const int64_t across = std::clamp<int64_t>(kWidth / coloured.width, 1, kLargestCell);
  const int64_t down = std::clamp<int64_t>(kHeight / channels, 1, kLargestCell);
  const int64_t gutter = TextLine("channel", Font::label).width + 8;

  Page page(coloured.text, content.colours, kLabelHeight + channels * down + kPositionAxisHeight,
            gutter + coloured.width * across);
  const int64_t left = page.left + gutter;
  const int64_t top = page.top + kLabelHeight;
  page.canvas.text(page.left, top - 8, {"channel", Font::label}, ink::kMuted);
  page.canvas.tiles(left, top,
                    {.first = coloured.planes.first,
                     .height = channels,
                     .width = coloured.width,
                     .row_stride = coloured.planes.stride,
                     .zoom_down = down,
                     .zoom_across = across});
  const int64_t step = std::llround(tick_step(std::max(1.0, 1.0 * kLabelHeight / down)));
  for (int64_t channel = 0; channel < channels; channel += step) {
    const int64_t y = top + channel * down + down / 2;
    page.canvas.fill({left - 4, y, 4, 1}, ink::kMuted);
    page.canvas.text(left - 8, y + 5, {std::to_string(content.number_of(channel)), Font::label},
                     ink::kMuted, Align::right);
  }
  draw_position_axis(page.canvas, left, top + channels * down, coloured.width * across, length,
                     "position");
  return std::move(page.canvas);
}

}  // namespace cnnscope
