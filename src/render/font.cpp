#include "render/font.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <span>
#include <string>

#include "core/text.h"

namespace cnnscope {
namespace {

#include "render/glyphs.inc"

const Glyph* find_glyph(Font font, char32_t code) {
  constexpr std::span<const Glyph> kFonts[] = {kLabelGlyphs, kBodyGlyphs, kTitleGlyphs};
  const std::span<const Glyph> glyphs = kFonts[static_cast<int>(font)];
  const auto found = std::ranges::lower_bound(glyphs, code, {}, &Glyph::code);
  return found != glyphs.end() && found->code == code ? &*found : nullptr;
}

/// Takes the first character off valid UTF-8.
char32_t take_character(std::string_view& text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const int ones = std::countl_one(lead);
  char32_t code = lead & (0x7f >> ones);
  for (int i = 1; i < ones; ++i) code = code << 6 | (text[i] & 0x3f);
  text.remove_prefix(std::max(ones, 1));
  return code;
}

}  // namespace

TextLine::TextLine(std::string_view whole, Font size, int64_t most_width)
    : text(printable(whole)), font(size) {
  // Where each glyph's character starts in the text.
  std::vector<size_t> starts;
  for (std::string_view left = text; !left.empty();) {
    const size_t start = text.size() - left.size();
    const char32_t code = take_character(left);
    if (const Glyph* glyph = find_glyph(font, code)) {
      glyphs.push_back(glyph);
    } else {
      for (const char letter : fmt::format("<U+{:04X}>", static_cast<uint32_t>(code)))
        glyphs.push_back(find_glyph(font, letter));
    }
    starts.resize(glyphs.size(), start);
  }
  starts.push_back(text.size());
  for (const Glyph* glyph : glyphs) width += glyph->advance;
  if (width <= most_width) return;

  const Glyph* ellipsis = find_glyph(font, U'…');
  width += ellipsis->advance;
  auto first = glyphs.begin() + std::ssize(glyphs) / 2;
  auto last = first;
  while (width > most_width && last - first < std::ssize(glyphs)) {
    width -= (first - glyphs.begin() > glyphs.end() - last ? *--first : *last++)->advance;
  }
  text = text.substr(0, starts[first - glyphs.begin()]) + "…" +
         text.substr(starts[last - glyphs.begin()]);
  glyphs.insert(glyphs.erase(first, last), ellipsis);
}

}  // namespace cnnscope
