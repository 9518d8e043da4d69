#pragma once

#include <map>
#include <string>
#include <vector>

#include "render/page.h"

namespace cnnscope {

/// 8-bit RGB pictures side by side, over a line or two of text.
struct Panel {
  std::vector<Picture> pictures;
  std::string caption;
  std::string detail = {};
  /// What is written on the pictures, by their place among them.
  std::map<size_t, std::vector<Label>> labels = {};
};

/// Panels in rows, on a page. `colours` is for the page's scale bar. Without `columns`, it chooses
/// them.
Canvas draw_gallery(const PageText& text, const std::vector<Panel>& panels, const Palette& colours,
                    int64_t columns = 0);

}  // namespace cnnscope
