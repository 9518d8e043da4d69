#include "render/page.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/scanlines.h"

namespace cnnscope {
namespace {

constexpr int64_t kMargin = 28;
constexpr int64_t kHeadingHeight = 72;
constexpr int64_t kLegendHeight = 56;
constexpr int64_t kLegendGap = 22;
constexpr int64_t kBarHeight = 14;
constexpr int64_t kBarZoom = 2;
constexpr int64_t kBarWidth = kBarZoom * ink::kLevels;
constexpr int64_t kTickLength = 4;
/// A longer title makes a narrow page no wider.
constexpr int64_t kWidestTitle = 1200;

TileRow scale_bar_levels() {
  static const auto levels = [] {
    std::array<uint8_t, ink::kLevels + kernels::kRowSlack> ramp{};
    std::iota(ramp.begin(), ramp.begin() + ink::kLevels, 0);
    return ramp;
  }();
  return {.first = {std::shared_ptr<void>(), levels.data()},
          .height = 1,
          .width = ink::kLevels,
          .zoom_down = kBarHeight,
          .zoom_across = kBarZoom};
}

void draw_scale_bar(Canvas& canvas, int64_t top, const std::vector<std::string>& ticks) {
  canvas.tiles(kMargin, top, scale_bar_levels());
  const int64_t last = std::ssize(ticks) - 1;
  for (int64_t i = 0; i <= last; ++i) {
    if (ticks[i].empty()) continue;
    const int64_t x = kMargin + (kBarWidth - 1) * i / last;
    const Align align = i == 0 ? Align::left : i == last ? Align::right : Align::centre;
    canvas.fill({x, top + kBarHeight, 1, kTickLength}, ink::kMuted);
    canvas.text(x, top + kBarHeight + 19, {ticks[i], Font::label}, ink::kStrong, align);
  }
}

/// Returns the legend's width.
int64_t draw_legend(Canvas& canvas, int64_t top, const PageText& text) {
  int64_t x = kMargin;
  const auto caption = [&](const std::string& words) {
    const TextLine line(words, Font::body);
    canvas.text(x, top + kBarHeight - 1, line, ink::kMuted);
    x += line.width + kLegendGap;
  };
  const auto swatch = [&](uint8_t colour, const std::string& words) {
    canvas.fill({x, top, kBarHeight, kBarHeight}, colour);
    x += kBarHeight + 7;
    caption(words);
  };
  if (text.scale) {
    draw_scale_bar(canvas, top, text.scale->ticks);
    x += kBarWidth + kLegendGap;
    caption(text.scale->caption);
  }
  if (text.has_nan) swatch(ink::kNaN, "NaN");
  if (text.has_infinity) swatch(ink::kInfinity, "infinite");
  return x - kLegendGap - kMargin;
}

}  // namespace

Page::Page(const PageText& text, const Palette& map, int64_t figure_height, int64_t figure_width)
    : left(kMargin), top(kMargin + kHeadingHeight) {
  std::string joined;
  for (const std::string& note : text.notes) joined += (joined.empty() ? "" : "  ·  ") + note;
  const int64_t room = std::max(figure_width, kWidestTitle);
  const TextLine title(text.title, Font::title, room);
  const TextLine notes(joined, Font::body, room);
  const int64_t legend_width = draw_legend(canvas, 0, text);
  const int64_t width = std::max({figure_width, title.width, notes.width, legend_width});
  const int64_t bottom = top + figure_height + (legend_width > 0 ? kLegendHeight : 0);

  canvas = Canvas(bottom + kMargin, width + 2 * kMargin, figure_palette(map));
  canvas.text(kMargin, kMargin + 20, title);
  canvas.text(kMargin, kMargin + 48, notes, ink::kMuted);
  draw_legend(canvas, top + figure_height + kLegendGap, text);
}

double tick_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

void draw_position_axis(Canvas& canvas, int64_t left, int64_t top, int64_t length, int64_t count,
                        const std::string& name) {
  const int64_t room = TextLine(std::to_string(count), Font::label).width + 24;
  const int64_t step = std::llround(tick_step(std::max(1.0, 1.0 * room * count / length)));
  for (int64_t position = 0; position < count; position += step) {
    const int64_t x = left + (2 * position + 1) * length / (2 * count);
    canvas.fill({x, top, 1, kTickLength}, ink::kMuted);
    canvas.text(x, top + 19, {std::to_string(position), Font::label}, ink::kMuted, Align::centre);
  }
  canvas.text(left + length / 2, top + kPositionAxisHeight - 3, {name, Font::label}, ink::kMuted,
              Align::centre);
}

}  // namespace cnnscope
