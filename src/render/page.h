#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "render/canvas.h"
#include "render/levels.h"

namespace cnnscope {

/// What surrounds a figure: a heading above it, and a legend below.
struct PageText {
  std::string title;
  /// Shown in one line under the title.
  std::vector<std::string> notes;
  std::optional<ScaleLabels> scale;
  bool has_nan = false;
  bool has_infinity = false;
};

/// A canvas with a figure_palette, and the corner of the room left on it for the figure.
struct Page {
  Page(const PageText& text, const Palette& map, int64_t figure_height, int64_t figure_width);

  Canvas canvas;
  int64_t left = 0;
  int64_t top = 0;
};

/// A step of 1, 2 or 5 times a power of ten, no smaller than `least`.
double tick_step(double least);

/// Numbers the `count` positions of an axis that runs `length` pixels from `left`, under `top`.
void draw_position_axis(Canvas& canvas, int64_t left, int64_t top, int64_t length, int64_t count,
                        const std::string& name);
inline constexpr int64_t kPositionAxisHeight = 42;

}  // namespace cnnscope
