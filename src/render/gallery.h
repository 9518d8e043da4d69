#pragma once

#include <string>
#include <vector>

#include "render/page.h"

namespace cnnscope {

/// 8-bit RGB pictures side by side, over a line or two of text.
struct Panel {
  std::vector<Picture> pictures;
  std::string caption;
  std::string detail = {};
};

/// Panels in rows, on a page. `colours` is for the page's scale bar. Without `columns`, it chooses
/// them.
Canvas draw_gallery(const PageText& text, const std::vector<Panel>& panels, const Palette& colours,
                    int64_t columns = 0);

}  // namespace cnnscope
