#include "render/palette.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace cnnscope {
namespace {

constexpr struct {
  const char* name;
  uint32_t colours[256];
} kColourMaps[] = {
#include "render/colour_maps.inc"
};

Rgb unpack_colour(uint32_t colour) {
  return {static_cast<uint8_t>(colour >> 16), static_cast<uint8_t>(colour >> 8),
          static_cast<uint8_t>(colour)};
}

}  // namespace

std::vector<std::string_view> colour_map_names() {
  std::vector<std::string_view> names;
  for (const auto& map : kColourMaps) names.emplace_back(map.name);
  return names;
}

Palette colour_map(std::string_view name) {
  for (const auto& map : kColourMaps) {
    if (name == map.name) {
      Palette palette;
      std::transform(map.colours, map.colours + palette.size(), palette.begin(), unpack_colour);
      return palette;
    }
  }
  fail<UsageError>("there is no colour map '{}'. Choose one of {}", printable(name),
                   fmt::join(colour_map_names(), ", "));
}

Palette figure_palette(const Palette& map) {
  Palette palette;
  for (int level = 0; level < ink::kLevels; ++level) {
    palette[level] = map[(2 * level + 1) * 128 / ink::kLevels];
  }
  for (int shade = 0; shade <= ink::kStrong - ink::kPaper; ++shade) {
    const auto grey = static_cast<uint8_t>(255 - 15 * shade);
    palette[ink::kPaper + shade] = {grey, grey, grey};
  }
  palette[ink::kInfinity] = infinity_colour(map);
  palette[ink::kNaN] = nan_colour();
  return palette;
}

Rgb nan_colour() { return {255, 0, 255}; }

Rgb infinity_colour(const Palette& map) {
  const bool has_reds = std::any_of(map.begin(), map.end(),
                                    [](Rgb colour) { return colour.red > colour.green + 100; });
  return has_reds ? Rgb{0, 255, 0} : Rgb{255, 0, 0};
}

}  // namespace cnnscope
