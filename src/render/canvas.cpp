#include "render/canvas.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "kernels/scanlines.h"
#include "render/raster.h"

namespace cnnscope {

/// Paints one band of rows.
class Canvas::Painter {
 public:
  Painter(const Canvas& canvas, int64_t top, std::span<uint8_t* const> rows)
      : canvas_(canvas), top_(top), rows_(rows) {}

  void paint() {
    const Rectangle whole{0, 0, canvas_.width_, canvas_.height_};
    draw(whole, canvas_.background_);
    for (const Item& item : canvas_.items_) {
      if (item.area.top >= top_ + std::ssize(rows_) || item.area.top + item.area.height <= top_)
        continue;
      std::visit([&](const auto& content) { draw(item.area, content); }, item.content);
    }
    if (!canvas_.true_colour_) return;
    each_row(whole, [&](uint8_t* row, int64_t, int64_t, int64_t width) {
      for (int64_t x = width - 1; x >= 0; --x)
        std::memcpy(row + 3 * x, &canvas_.palette_[row[x]], 3);
    });
    for (const Item& item : canvas_.items_) {
      if (const auto* picture = std::get_if<Picture>(&item.content)) overlay(item, *picture);
      if (const auto* label = std::get_if<Label>(&item.content)) overlay(item.area, *label);
    }
  }

 private:
  /// Calls visit(row, y within `area`, first column, end column) for what can be seen of `area`.
  template <class Visit>
  void each_row(const Rectangle& area, const Visit& visit) const {
    const int64_t begin = std::max<int64_t>(area.left, 0);
    const int64_t end = std::min(area.left + area.width, canvas_.width_);
    const int64_t bottom = std::min(area.top + area.height, top_ + std::ssize(rows_));
    for (int64_t y = std::max(area.top, top_); y < bottom && begin < end; ++y) {
      if (uint8_t* row = rows_[y - top_]) visit(row, y - area.top, begin, end);
    }
  }

  void draw(const Rectangle& area, uint8_t colour) const {
    each_row(area, [&](uint8_t* row, int64_t, int64_t begin, int64_t end) {
      std::memset(row + begin, colour, end - begin);
    });
  }

  /// Calls visit(row, column, coverage from 0 to 15) for each pixel of each glyph.
  template <class Visit>
  void each_glyph_pixel(const TextLine& line, int64_t pen, int64_t baseline,
                        const Visit& visit) const {
    for (const Glyph* glyph : line.glyphs) {
      const Rectangle box{pen + glyph->left, baseline + glyph->top, glyph->width, glyph->height};
      each_row(box, [&](uint8_t* row, int64_t y, int64_t begin, int64_t end) {
        const char* coverage = glyph->coverage + y * box.width + (begin - box.left);
        for (int64_t x = begin; x < end; ++x) visit(row, x, *coverage++ - 'a');
      });
      pen += glyph->advance;
    }
  }

  void draw(const Rectangle&, const Lettering& text) const {
    uint8_t shades[16];
    for (int i = 0; i < 16; ++i)
      shades[i] = ink::kPaper + (i * (text.shade - ink::kPaper) + 7) / 15;
    // The darker shade wins where two glyphs' boxes overlap.
    each_glyph_pixel(text.line, text.pen, text.baseline,
                     [&](uint8_t* row, int64_t x, int coverage) {
                       row[x] = std::max(row[x], shades[coverage]);
                     });
  }

  void draw(const Rectangle& area, const TileRow& tiles) {
    line_.resize(std::max<size_t>(line_.size(), area.width + tiles.gap + kernels::kRowSlack));
    each_row(area, [&](uint8_t* row, int64_t y, int64_t begin, int64_t end) {
      kernels::draw_tile_line(
          {tiles.first.get() + y / tiles.zoom_down * tiles.row_stride, tiles.tile_stride,
           tiles.count, tiles.width, tiles.zoom_across, tiles.gap, canvas_.background_},
          line_.data());
      std::memcpy(row + begin, line_.data() + (begin - area.left), end - begin);
    });
  }

  /// Pictures and labels wait until the indices have become colours.
  void draw(const Rectangle&, const Picture&) const {}
  void draw(const Rectangle&, const Label&) const {}

  void overlay(const Rectangle& area, const Label& label) const {
    each_row(area, [&](uint8_t* row, int64_t, int64_t begin, int64_t end) {
      if (label.plate) std::fill_n(reinterpret_cast<Rgb*>(row) + begin, end - begin, *label.plate);
    });
    each_glyph_pixel(label.line, area.left + label.pen(), area.top + label.baseline(),
                     [&](uint8_t* row, int64_t x, int coverage) {
                       Rgb& pixel = reinterpret_cast<Rgb*>(row)[x];
                       pixel = mixed(pixel, label.ink, static_cast<float>(coverage) / 15);
                     });
  }

  void overlay(const Item& item, const Picture& picture) const {
    each_row(item.area, [&](uint8_t* row, int64_t y, int64_t begin, int64_t end) {
      const uint8_t* source = picture.row(y / item.run);
      for (int64_t x = begin; x < end; ++x) {
        std::memcpy(row + 3 * x, source + (x - item.area.left) / item.run * 3, 3);
      }
    });
  }

  const Canvas& canvas_;
  int64_t top_;
  std::span<uint8_t* const> rows_;
  std::vector<uint8_t> line_;
};

Canvas::Canvas(int64_t height, int64_t width, const Palette& palette, uint8_t background)
    : height_(height), width_(width), palette_(palette), background_(background) {}

void Canvas::fill(const Rectangle& area, uint8_t colour) {
  items_.push_back({area, std::max<int64_t>(area.height, 1), colour});
}

void Canvas::text(int64_t x, int64_t baseline, TextLine line, uint8_t shade, Align align) {
  const int64_t pen = x - anchor_offset(line, align);
  int above = 0;
  int below = 0;
  for (const Glyph* glyph : line.glyphs) {
    above = std::max(above, -glyph->top);
    below = std::max(below, glyph->top + glyph->height);
  }
  const Rectangle area{pen, baseline - above, line.width, above + below};
  items_.push_back({area, 1, Lettering{std::move(line), pen, baseline, shade, align}});
}

void Canvas::tiles(int64_t left, int64_t top, const TileRow& row) {
  const int64_t width = row.count * (row.width * row.zoom_across + row.gap) - row.gap;
  items_.push_back({{left, top, width, row.height * row.zoom_down}, row.zoom_down, row});
}

void Canvas::picture(int64_t left, int64_t top, const Picture& rgb, int64_t zoom) {
  if (rgb.channels != 3 || rgb.type != SampleType::uint8) fail("a canvas takes only 8-bit RGB");
  items_.push_back({{left, top, rgb.width * zoom, rgb.height * zoom}, zoom, rgb});
  true_colour_ = true;
}

void Canvas::label(int64_t left, int64_t top, Label label) {
  const Rectangle area{left + label.area.left, top + label.area.top, label.area.width,
                       label.area.height};
  items_.push_back({area, 1, std::move(label)});
  true_colour_ = true;
}

std::vector<bool> Canvas::fresh_rows() const {
  std::vector<bool> fresh(height_);
  fresh[0] = true;
  for (const Item& item : items_) {
    const int64_t last = std::min(item.area.top + item.area.height, height_ - 1);
    for (int64_t y = item.area.top; y <= last; y += item.run) {
      if (y >= 0) fresh[y] = true;
    }
  }
  return fresh;
}

void Canvas::encode(const ByteSink& sink) const {
  encode_png(
      {height_, width_, true_colour_ ? std::span<const Rgb>() : palette_, fresh_rows(),
       [&](int64_t top, std::span<uint8_t* const> rows) { Painter(*this, top, rows).paint(); }},
      sink);
}

}  // namespace cnnscope
