// A layer as one colour picture of its first three principal components.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "features/maps/figures.h"
#include "model/components.h"
#include "render/raster.h"

namespace cnnscope {

Canvas draw_components(const SheetContent& content, bool bare) {
  const Shape& maps = content.values.shape();
  const int64_t positions = maps[0] * maps[1];
  const auto [found, share] = principal_components(content.values, content.statistics, 3);
  Tensor pixels({maps[0], maps[1], 3});
  for (int64_t c = 0; c < 3; ++c) {
    const std::span<const float> own = found.values().subspan(c * positions, positions);
    const double squares = std::inner_product(own.begin(), own.end(), own.begin(), 0.0);
    // As on a standard sheet, the colour spans two deviations each way.
    const double gain = squares > 0 ? 64 / std::sqrt(squares / positions) : 0;
    for (int64_t i = 0; i < positions; ++i)
      pixels.data()[3 * i + c] = static_cast<float>(128 + gain * own[i]);
  }
  Picture picture = pixel_picture(pixels);
  if (bare) {
    Canvas canvas(maps[0], maps[1], content.colours, 0);
    canvas.picture(0, 0, picture);
    return canvas;
  }
  const int64_t zoom = std::max<int64_t>(560 / std::max(maps[0], maps[1]), 1);
  if (maps[0] == 1)
    picture = pixel_picture(
        picture_values(picture, 3, std::max<int64_t>(48 / zoom, 1), maps[1], "nearest"));
  PageText text = content.text;
  text.has_nan = text.has_infinity = false;
  text.notes.push_back(fmt::format("3 components hold {:.0f}% of the variance", 100 * share));
  Page page(text, content.colours, picture.height * zoom, picture.width * zoom);
  page.canvas.picture(page.left, page.top, picture, zoom);
  return std::move(page.canvas);
}

}  // namespace cnnscope
