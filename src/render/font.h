#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cnnscope {

/// 13, 16 and 24 pixels high.
enum class Font { label, body, title };

struct Glyph {
  char32_t code;
  int8_t advance;
  /// From the pen, which is on the baseline.
  int8_t left;
  int8_t top;
  int8_t width;
  int8_t height;
  /// Row by row, from 'a' for none to 'p' for full.
  const char* coverage;
};

/// One line of text, ready to draw. A character with no glyph is spelled out, as <U+4E2D>.
struct TextLine {
  /// Replaces the middle with an ellipsis where the text is wider than `most_width`.
  TextLine(std::string_view whole, Font size, int64_t most_width = INT64_MAX);

  /// What the glyphs say, as printable UTF-8 in which no character is spelled out.
  std::string text;
  Font font;
  std::vector<const Glyph*> glyphs;
  int64_t width = 0;
};

}  // namespace cnnscope
