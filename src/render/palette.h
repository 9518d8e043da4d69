#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "media/encode_png.h"

namespace cnnscope {

using Palette = std::array<Rgb, 256>;

std::vector<std::string_view> colour_map_names();
/// 256 colours from low to high. Throws UsageError for an unknown name.
Palette colour_map(std::string_view name);

/// What each index means in a figure's palette.
namespace ink {

/// Indices below this are the colour map.
inline constexpr int kLevels = 238;
/// Sixteen greys follow, from the paper to the darkest.
inline constexpr uint8_t kPaper = kLevels;
inline constexpr uint8_t kFaint = kPaper + 2;
inline constexpr uint8_t kMuted = kPaper + 11;
inline constexpr uint8_t kStrong = kPaper + 15;
inline constexpr uint8_t kInfinity = 254;
inline constexpr uint8_t kNaN = 255;

}  // namespace ink

Palette figure_palette(const Palette& map);

/// Two colours that `map` has nothing like.
Rgb nan_colour();
Rgb infinity_colour(const Palette& map);

}  // namespace cnnscope
