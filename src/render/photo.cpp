#include "render/photo.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/backdrop.h"

namespace cnnscope {
namespace {

constexpr int64_t kRingRadius = 8;

bool is_place(const Detection& where) {
  return where.box[0] == where.box[2] && where.box[1] == where.box[3];
}

}  // namespace

Photo::Photo(const Backdrop& backdrop, int64_t shortest_side, int64_t longest_side) {
  const bool has_own = backdrop.picture.samples != nullptr;
  const Picture source = has_own ? backdrop.picture : pixel_picture(backdrop.pixels);
  const int64_t side = std::max(source.height, source.width);
  double factor = 1.0 * std::clamp(side, shortest_side, longest_side) / side;
  if (factor >= 3) factor = std::round(factor);
  rgb = scaled_picture(source, factor);
  for (size_t axis = 0; axis < 2; ++axis) {
    const Affine& to_picture = backdrop.to_picture[axis];
    const double extent = static_cast<double>(axis == 0 ? rgb.height : rgb.width);
    const Affine zoom{extent / (has_own ? backdrop.size : backdrop.pixels.shape())[axis]};
    from_input.push_back(has_own ? to_picture.then(zoom) : zoom);
    from_picture.push_back(has_own ? zoom : to_picture.inverse().then(zoom));
  }
  for (const std::array<double, 4>& mask : backdrop.masks) {
    const std::vector<float>& own = backdrop.mask_colour;
    const auto level = [&](size_t c) {
      return static_cast<uint8_t>(std::clamp(own[own.size() < 3 ? 0 : c], 0.F, 255.F));
    };
    fill_area(rgb, area_of(mask), {level(0), level(1), level(2)});
  }
}

Rectangle Photo::area_of(const std::array<double, 4>& box) const {
  const auto pixel = [&](size_t i) {
    const double most = static_cast<double>(i % 2 == 0 ? rgb.width : rgb.height);
    return std::llround(std::clamp(from_picture[1 - i % 2](box[i]), 0.0, most));
  };
  return {pixel(0), pixel(1), pixel(2) - pixel(0), pixel(3) - pixel(1)};
}

Picture Photo::with_heat(const Tensor& heat, const MapPlacement& placement,
                         const HeatStyle& style) const {
  const Shape size = {rgb.height, rgb.width};
  const Region seen = region_in(placement.seen, from_input, size);
  return overlaid(rgb, spread(heat, placement, from_input, size), colour_map(style.cmap),
                  {seen.first[1], seen.first[0], seen.size[1], seen.size[0]}, style.opacity);
}

void Photo::mark(Picture& canvas, const Detection& where, Rgb colour) const {
  constexpr Rgb kDark = {16, 16, 20};
  const Rectangle area = area_of(where.box);
  if (!is_place(where)) return outline(canvas, area, colour, 2);
  for (int64_t y = -kRingRadius; y <= kRingRadius; ++y) {
    for (int64_t x = -kRingRadius; x <= kRingRadius; ++x) {
      const double inside = kRingRadius - std::hypot(x, y);
      if (inside < 0 || inside > 4) continue;
      set_pixel(canvas, area.top + y, area.left + x, inside < 1 || inside > 3 ? kDark : colour);
    }
  }
}

Label Photo::caption(const Detection& where, Rgb colour) const {
  constexpr int64_t kHeight = 18;
  const TextLine line(fmt::format("{} {:.2f}", where.name(), where.score), Font::label,
                      rgb.width - 2 * Label::kPadding);
  const int64_t width = line.width + 2 * Label::kPadding;
  const Rectangle area = area_of(where.box);
  const int64_t ring = is_place(where) ? kRingRadius : 0;
  return {{std::max<int64_t>(std::min(area.left - ring, rgb.width - width), 0),
           std::max<int64_t>(area.top - ring - kHeight, 0), width, kHeight},
          colour,
          line};
}

Rgb class_colour(int64_t index) {
  constexpr double kGoldenTurn = 0.381966;
  const auto level = [&](double offset) {
    const double turn = std::fmod(0.45 + index * kGoldenTurn + offset, 1.0);
    return static_cast<uint8_t>(70 + 185 * std::clamp(std::abs(6 * turn - 3) - 1, 0.0, 1.0));
  };
  return {level(0), level(2.0 / 3), level(1.0 / 3)};
}

std::string guess_in_words(const Backdrop& backdrop) {
  const Preprocessing& chosen = backdrop.preprocessing;
  if (!chosen.has_guess()) return {};
  return fmt::format("preprocessing guessed: {}{}", chosen.name, chosen.bgr ? ", BGR" : "");
}

}  // namespace cnnscope
