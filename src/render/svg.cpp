// A canvas as SVG. Text and rectangles stay what they are, and pixels become embedded PNG files.
#include <fmt/format.h>

#include "render/canvas.h"
#include "render/web_page.h"

namespace cnnscope {
namespace {

/// The layout is measured in Inter. The fallbacks are narrower, so their text fits too.
constexpr std::string_view kSvgStart =
    R"(<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" )"
    R"(width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
    R"(font-family="Inter, Helvetica, Arial, 'Liberation Sans', sans-serif">)"
    "\n";

std::string svg_colour(Rgb colour) {
  return fmt::format("#{:02x}{:02x}{:02x}", colour.red, colour.green, colour.blue);
}

std::string svg_place(const Rectangle& area) {
  return fmt::format(R"(x="{}" y="{}" width="{}" height="{}")", area.left, area.top, area.width,
                     area.height);
}

std::string svg_rectangle(const Rectangle& area, Rgb colour) {
  if (area.width <= 0 || area.height <= 0) return {};
  return fmt::format("<rect {} fill=\"{}\"/>\n", svg_place(area), svg_colour(colour));
}

/// `pen` is the line's left end.
std::string svg_text(const TextLine& line, int64_t pen, int64_t baseline, Align align, Rgb colour) {
  if (line.text.empty()) return {};
  constexpr std::string_view kFonts[] = {R"(font-size="13")", R"(font-size="16")",
                                         R"(font-size="24" font-weight="600")"};
  constexpr std::string_view kAnchors[] = {"", R"( text-anchor="middle")", R"( text-anchor="end")"};
  return fmt::format("<text x=\"{}\" y=\"{}\" {}{} fill=\"{}\">{}</text>\n",
                     pen + anchor_offset(line, align), baseline,
                     kFonts[static_cast<int>(line.font)], kAnchors[static_cast<int>(align)],
                     svg_colour(colour), html_text(line.text));
}

}  // namespace

void Canvas::encode_svg(const ByteSink& sink) const {
  // Enlarged here, because many programs blur what they enlarge, whatever the file asks.
  const auto image = [&](const Item& item, bool is_blocky) {
    Canvas alone(item.area.height, item.area.width, palette_, background_);
    alone.true_colour_ = std::holds_alternative<Picture>(item.content);
    alone.items_.push_back({{0, 0, item.area.width, item.area.height}, item.run, item.content});
    sink(fmt::format("<image {}{} xlink:href=\"data:image/png;base64,{}\"/>\n",
                     svg_place(item.area), is_blocky ? R"( style="image-rendering:pixelated")" : "",
                     base64(figure_of(std::move(alone)).png())));
  };
  sink(fmt::format(kSvgStart, width_, height_));
  sink(svg_rectangle({0, 0, width_, height_}, palette_[background_]));
  for (const Item& item : items_) {
    if (const auto* colour = std::get_if<uint8_t>(&item.content))
      sink(svg_rectangle(item.area, palette_[*colour]));
    if (const auto* text = std::get_if<Lettering>(&item.content))
      sink(svg_text(text->line, text->pen, text->baseline, text->align, palette_[text->shade]));
    if (std::holds_alternative<TileRow>(item.content)) image(item, true);
  }
  for (const Item& item : items_) {
    if (std::holds_alternative<Picture>(item.content)) image(item, item.run > 1);
    if (const auto* label = std::get_if<Label>(&item.content)) {
      if (label->plate) sink(svg_rectangle(item.area, *label->plate));
      sink(svg_text(label->line, item.area.left + label->pen(), item.area.top + label->baseline(),
                    label->align, label->ink));
    }
  }
  sink("</svg>\n");
}

}  // namespace cnnscope
