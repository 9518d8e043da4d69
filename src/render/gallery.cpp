#include "render/gallery.h"

#include <algorithm>
#include <cmath>

#include "core/shape.h"

namespace cnnscope {

Canvas draw_gallery(const PageText& text, const std::vector<Panel>& panels, const Palette& colours,
                    int64_t columns) {
  constexpr int64_t kPairGap = 3;
  constexpr int64_t kLine = 18;
  constexpr int64_t kUsualWidth = 1500;
  int64_t picture_height = 0;
  int64_t picture_width = 0;
  int64_t across = 0;
  int64_t lines = 0;
  for (const Panel& panel : panels) {
    for (const Picture& picture : panel.pictures) {
      picture_height = std::max(picture_height, picture.height);
      picture_width = std::max(picture_width, picture.width);
    }
    across = std::max(across, std::ssize(panel.pictures));
    lines = std::max<int64_t>(lines, !panel.detail.empty() ? 2 : !panel.caption.empty() ? 1 : 0);
  }
  const int64_t gap = picture_width < 100 ? 10 : 18;
  const int64_t width = across * (picture_width + kPairGap) - kPairGap;
  const int64_t height = picture_height + lines * kLine;

  // A few panels make one row. Many make a page that is wider than high, with full rows if it can.
  const int64_t count = std::ssize(panels);
  const int64_t balanced = std::llround(std::sqrt(1.3 * count * (height + gap) / (width + gap)));
  const int64_t most = std::max({kUsualWidth / (width + gap), balanced, int64_t{1}});
  const bool chooses = columns == 0;
  if (chooses) columns = ceil_div(count, ceil_div(count, most));
  if (chooses && count > most)
    columns = std::min(
        columns, ceil_div(count, std::max<int64_t>(count / std::max<int64_t>(balanced, 1), 1)));
  const int64_t rows = ceil_div(count, columns);

  Page page(text, colours, rows * (height + gap) - gap, columns * (width + gap) - gap);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t left = page.left + i % columns * (width + gap);
    const int64_t top = page.top + i / columns * (height + gap);
    for (size_t p = 0; p < panels[i].pictures.size(); ++p) {
      const Picture& picture = panels[i].pictures[p];
      const int64_t cell = left + static_cast<int64_t>(p) * (picture_width + kPairGap);
      const int64_t x = cell + (picture_width - picture.width) / 2;
      const int64_t y = top + (picture_height - picture.height) / 2;
      page.canvas.fill({cell, top, picture_width, picture_height}, ink::kFaint);
      page.canvas.picture(x, y, picture);
      if (!panels[i].labels.contains(p)) continue;
      for (const Label& label : panels[i].labels.at(p)) page.canvas.label(x, y, label);
    }
    const int64_t baseline = top + picture_height + kLine - 2;
    page.canvas.text(left, baseline, {panels[i].caption, Font::label, width});
    page.canvas.text(left, baseline + kLine, {panels[i].detail, Font::label, width}, ink::kMuted);
  }
  return std::move(page.canvas);
}

}  // namespace cnnscope
