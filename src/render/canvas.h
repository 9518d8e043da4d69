#pragma once

#include <cstdint>
#include <memory>
#include <optional>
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

/// From a line's left end to the point that it is aligned by.
inline int64_t anchor_offset(const TextLine& line, Align align) {
  return align == Align::left ? 0 : line.width / (align == Align::centre ? 2 : 1);
}

/// Text in any colour, for the top of a picture. It stays text in an SVG file.
struct Label {
  /// Between the text and the sides of its area.
  static constexpr int64_t kPadding = 4;

  Rectangle area;
  /// Fills the area behind the text.
  std::optional<Rgb> plate;
  TextLine line = {"", Font::label};
  Rgb ink = {16, 16, 20};
  /// Left or right.
  Align align = Align::left;

  /// Where the text starts, from the area's corner.
  int64_t pen() const {
    return align == Align::left ? kPadding : area.width - kPadding - line.width;
  }
  int64_t baseline() const { return area.height / 2 + (line.font == Font::label ? 4 : 6); }
};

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
  /// An 8-bit RGB picture, above all but labels. The PNG is then RGB rather than indexed.
  void picture(int64_t left, int64_t top, const Picture& rgb, int64_t zoom = 1);
  /// Above the pictures that were added before it. Its area counts from `left` and `top`.
  void label(int64_t left, int64_t top, Label label);

  /// As a PNG file.
  void encode(const ByteSink& sink) const;
  void encode_svg(const ByteSink& sink) const;

 private:
  struct Lettering {
    TextLine line;
    int64_t pen;
    int64_t baseline;
    uint8_t shade;
    Align align;
  };
  struct Item {
    Rectangle area;
    /// The rows of the item come in equal runs of this many.
    int64_t run;
    std::variant<uint8_t, Lettering, TileRow, Picture, Label> content;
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
