#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "cnnscope/tensor.h"

namespace cnnscope {

/// Each enumerator's value is its size in bytes. Floats are on the scale 0 to 255.
enum class SampleType { uint8 = 1, uint16 = 2, float32 = 4 };

/// An upright picture, row by row, with no padding. Copies share the samples.
struct Picture {
  Picture() = default;
  /// Leaves the samples unset. Throws past the limit on pixels.
  Picture(int64_t rows, int64_t columns, int64_t samples_per_pixel,
          SampleType sample_type = SampleType::uint8);

  int64_t height = 0;
  int64_t width = 0;
  /// 1 is grey, 2 grey and alpha, 3 RGB and 4 RGBA.
  int64_t channels = 0;
  SampleType type = SampleType::uint8;
  std::shared_ptr<void> samples;

  int64_t pixel_bytes() const { return channels * static_cast<int64_t>(type); }
  int64_t row_bytes() const { return width * pixel_bytes(); }
  uint8_t* row(int64_t y) const { return static_cast<uint8_t*>(samples.get()) + y * row_bytes(); }
};

/// Whether the file starts as a PNG, JPEG, BMP, GIF, WebP or TIFF file does. False if it cannot be
/// read.
bool is_picture(const std::filesystem::path& path);
/// The first frame or page, turned as its EXIF orientation says.
Picture read_picture(const std::filesystem::path& path);
Picture decode_picture(std::span<const std::byte> file);

/// A window of `size` on a picture that is scaled to `scaled`. It starts at `first`, and may reach
/// beyond the picture. Each is a height and a width.
struct Placement {
  Shape size;
  Shape scaled = size;
  Shape first = {0, 0};
};

/// That window as (height, width, channels) floats from 0 to 255, with `fill` beyond the picture.
/// Channels are converted as Pillow converts them. `method` is one of tf.image.resize's, or
/// pillow-nearest,  pillow-bilinear, pillow-bicubic or pillow-lanczos.
Tensor picture_values(const Picture& picture, int64_t channels, const Placement& placement,
                      std::string_view method, std::span<const float> fill = {});
/// All of the picture, stretched.
inline Tensor picture_values(const Picture& picture, int64_t channels, int64_t height,
                             int64_t width, std::string_view method = "bilinear") {
  return picture_values(picture, channels, Placement{{height, width}}, method);
}
/// Throws UsageError for an unknown method.
void check_resize_method(std::string_view method);

}  // namespace cnnscope
