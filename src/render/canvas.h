#pragma once

#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "cnnscope/figure.h"
#include "cnnscope/picture.h"
#include "media/encode_png.h"
#include "render/font.h"
#include "render/palette.h"

namespace cnnscope {

struct Rectangle {
  int64_t left = 0;
  int64_t top = 0;
  int64_t width = 0;
  int64_t height = 0;
};

/// Equal bitmaps of palette indices, side by side and enlarged without blur.
struct TileRow {
  /// Followed by kernels::kRowSlack readable bytes after the last tile's last row.
  std::shared_ptr<const uint8_t> first;
  int64_t count = 1;
  int64_t tile_stride = 0;
  int64_t height = 0;
  int64_t width = 0;
  int64_t row_stride = 0;
  int64_t zoom_down = 1;
  int64_t zoom_across = 1;
  int64_t gap = 0;
};

enum class Align { left, centre, right };

/// A list of things to draw, later ones on top. No pixel exists until it is encoded, and rows that
/// equal the row above never do. Colours are palette indices; what falls outside is cut off.
class Canvas {
 public:
  Canvas() = default;
  Canvas(int64_t height, int64_t width, const Palette& palette, uint8_t background = ink::kPaper);

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }

  void fill(const Rectangle& area, uint8_t colour);
  /// For a figure_palette, on its paper. `shade` is one of the greys.
  void text(int64_t x, int64_t baseline, TextLine line, uint8_t shade = ink::kStrong,
            Align align = Align::left);
  void tiles(int64_t left, int64_t top, const TileRow& row);
  /// An 8-bit RGB picture, above all else. The PNG is then RGB rather than indexed.
  void picture(int64_t left, int64_t top, const Picture& rgb, int64_t zoom = 1);

  void encode(const ByteSink& sink) const;

 private:
  struct Lettering {
    TextLine line;
    int64_t pen;
    int64_t baseline;
    uint8_t shade;
  };
  struct Item {
    Rectangle area;
    /// The rows of the item come in equal runs of this many.
    int64_t run;
    std::variant<uint8_t, Lettering, TileRow, Picture> content;
  };
  class Painter;

  std::vector<bool> fresh_rows() const;

  int64_t height_ = 0;
  int64_t width_ = 0;
  Palette palette_;
  uint8_t background_ = 0;
  bool true_colour_ = false;
  std::vector<Item> items_;
};

Figure figure_of(Canvas canvas);

}  // namespace cnnscope
