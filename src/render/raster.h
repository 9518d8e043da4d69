#pragma once

#include "cnnscope/picture.h"
#include "render/canvas.h"

// Arrays of (height, width, channels) as 8-bit RGB pictures. What is not finite is drawn as 0.
namespace cnnscope {

/// The magnitude that all but the share `ignored` of the non-zero values stay within, or else 1.
float robust_peak(std::span<const float> values, double ignored);

/// Values from 0 to 255. Three or four channels are colours; any other number is averaged to grey.
Picture pixel_picture(const Tensor& pixels);
/// Signed values around middle grey, at a contrast that a few outliers do not spoil.
Picture signed_picture(const Tensor& values);
/// Each position's norm over channels, as one channel.
Tensor channel_norms(const Tensor& values);
/// The same from 0 to 1. `ignored` is the share of positions that may lie beyond the scale's end.
Tensor heat_of(const Tensor& values, double ignored);
/// One channel from 0 to 1.
Picture heat_picture(const Tensor& heat, const Palette& colours);
/// Heat from 0 to 1 on an 8-bit RGB picture of the same size. What is not `seen` is darkened.
Picture overlaid(const Picture& rgb, const Tensor& heat, const Palette& colours,
                 const Rectangle& seen, double opacity = HeatStyle().opacity);
/// A line for each of the first channels of (1, length, channels), over a stretched `background`.
Picture line_plot(const Tensor& series, int64_t height, int64_t width,
                  const Picture& background = {});

/// Keeps pixels square and sharp where it enlarges much.
Picture scaled_picture(const Picture& rgb, double factor);
/// Draws just inside the area's edges.
void outline(Picture& rgb, const Rectangle& area, Rgb colour, int64_t thickness);
void fill_area(Picture& rgb, const Rectangle& area, Rgb colour);
/// `share` of the way from one colour to the other.
Rgb mixed(Rgb from, Rgb to, float share);
Picture copy_of(const Picture& rgb);
void set_pixel(Picture& rgb, int64_t y, int64_t x, Rgb colour);
Picture plain_picture(int64_t height, int64_t width, Rgb colour);
Rgb colour_at(const Palette& colours, float share);

}  // namespace cnnscope
