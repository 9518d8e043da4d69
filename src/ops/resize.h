#pragma once

#include <cstdint>
#include <string_view>

#include "ops/axis_map.h"

namespace cnnscope {

enum class Filter { nearest, linear, cubic, mitchell, lanczos3, lanczos5, gaussian, area };

/// Where an output position lies in the input. The names and formulas are ONNX Resize's.
enum class Coordinates {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

enum class Rounding { round_prefer_floor, round_prefer_ceil, floor, ceil };

struct ResizeMethod {
  Filter filter = Filter::linear;
  Coordinates coordinates = Coordinates::half_pixel;
  /// For Filter::nearest.
  Rounding rounding = Rounding::round_prefer_floor;
  double cubic_a = -0.75;
  /// Drops taps outside the input and rescales the rest, where the default repeats the edge.
  bool exclude_outside = false;
  /// Widens the filter when shrinking.
  bool antialias = false;
  /// Rounds positions to this many steps a pixel, as TensorFlow's bicubic table does. 0 is exact.
  int steps_per_pixel = 0;
  /// For Filter::nearest: works out positions in float32, as ONNX Runtime does.
  bool float32_nearest = false;

  /// What tf.image.resize does for a method name: bilinear, nearest, bicubic, area, lanczos3,
  /// lanczos5, gaussian or mitchellcubic. Throws UsageError for any other.
  static ResizeMethod tensorflow(std::string_view name, bool antialias = false);
};

struct ResizeAxis {
  int axis = 0;
  int64_t extent = 0;
  /// Output over input, where it is given rather than implied by the extents.
  double scale = 0;
  /// For tf_crop_and_resize, as fractions of the axis. Positions outside the input give 0.
  double crop_begin = 0;
  double crop_end = 1;
};

AxisMap resize_map(const ResizeAxis& target, int64_t input_extent, const ResizeMethod& method);

}  // namespace cnnscope
