#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/shape.h"
#include "features/maps/figures.h"

namespace cnnscope {
namespace {

constexpr int64_t kPlotHeight = 240;
constexpr int64_t kPlotWidth = 1024;
constexpr int64_t kMostBars = 2048;
constexpr int64_t kWidestBar = 64;
constexpr uint8_t kRisingInk = ink::kLevels * 3 / 10;
constexpr uint8_t kFallingInk = ink::kLevels * 7 / 10;

/// Runs from one round number to another, and includes zero.
struct ValueAxis {
  ValueAxis(double lowest, double highest) {
    lowest = std::min(lowest, 0.0);
    highest = std::max(highest, 0.0);
    if (lowest == highest) highest = 1;
    step = tick_step((highest - lowest) / 6);
    first = static_cast<int>(std::floor(lowest / step));
    last = static_cast<int>(std::ceil(highest / step));
  }
  int64_t y(double value) const {
    return std::llround((last - value / step) * kPlotHeight / (last - first));
  }

  double step;
  int first;
  int last;
};

/// One bar, which reaches as far each way as any of `values`.
void draw_bar(Canvas& canvas, const Rectangle& column, const ValueAxis& axis,
              std::span<const float> values) {
  float lowest = 0;
  float highest = 0;
  for (const float value : values) {
    if (!std::isfinite(value))
      return canvas.fill(column, std::isnan(value) ? ink::kNaN : ink::kInfinity);
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  const int64_t zero = axis.y(0);
  canvas.fill({column.left, column.top + axis.y(highest), column.width, zero - axis.y(highest)},
              kRisingInk);
  canvas.fill({column.left, column.top + zero + 1, column.width, axis.y(lowest) - zero},
              kFallingInk);
}

}  // namespace

Canvas draw_bars(const SheetContent& content) {
  const std::span<const float> values = content.values.values();
  const int64_t count = std::ssize(values);
  const int64_t in_bar = ceil_div(count, kMostBars);
  const int64_t bars = ceil_div(count, in_bar);
  const int64_t pitch = std::clamp<int64_t>(kPlotWidth / bars, 1, kWidestBar);
  const int64_t gap = pitch / 4;
  const ValueAxis axis(content.statistics.lowest, content.statistics.highest);

  PageText text = content.text;
  const auto largest = std::find(values.begin(), values.end(), content.statistics.highest);
  if (largest != values.end()) {
    text.notes.push_back(
        fmt::format("largest {} at {}", number_label(*largest), largest - values.begin()));
  }
  if (in_bar > 1)
    text.notes.push_back(fmt::format("a bar spans the extremes of {} values", in_bar));
  std::vector<TextLine> ticks;
  int64_t gutter = 0;
  for (int tick = axis.first; tick <= axis.last; ++tick) {
    gutter =
        std::max(gutter, ticks.emplace_back(number_label(tick * axis.step), Font::label).width + 8);
  }

  constexpr int64_t kHeadroom = 8;
  Page page(text, content.colours, kHeadroom + kPlotHeight + kPositionAxisHeight,
            gutter + bars * pitch);
  const int64_t left = page.left + gutter;
  const int64_t top = page.top + kHeadroom;
  for (int tick = axis.first; tick <= axis.last; ++tick) {
    const int64_t y = top + axis.y(tick * axis.step);
    page.canvas.fill({left, y, bars * pitch, 1}, tick == 0 ? ink::kMuted : ink::kFaint);
    page.canvas.text(left - 8, y + 5, ticks[tick - axis.first], ink::kMuted, Align::right);
  }
  for (int64_t bar = 0; bar < bars; ++bar) {
    draw_bar(page.canvas, {left + bar * pitch + gap / 2, top, pitch - gap, kPlotHeight}, axis,
             values.subspan(bar * in_bar, std::min(in_bar, count - bar * in_bar)));
  }
  draw_position_axis(page.canvas, left, top + kPlotHeight + 1, bars * pitch, count, "index");
  return std::move(page.canvas);
}

}  // namespace cnnscope
