#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/tensor.h"

namespace cnnscope {

/// Each enumerator's value is its size in bytes.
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

  /// What the last of 2 or 4 channels holds. A band, such as infrared, hides nothing.
  enum class LastChannel { alpha, premultiplied_alpha, band };
  LastChannel last_channel = LastChannel::alpha;
  /// The highest value that a sample of more than 8 bits can have; 0 where nothing states it.
  float white = 0;
  /// Higher values are darker.
  bool is_negative = false;
  /// A volume's slices lie one below the other, and `height` counts the rows of them all.
  int64_t slices = 1;
  /// What has been done to its pixels, in a few words each.
  std::vector<std::string> changes;

  int64_t pixel_bytes() const { return channels * static_cast<int64_t>(type); }
  int64_t row_bytes() const { return width * pixel_bytes(); }
  uint8_t* row(int64_t y) const { return static_cast<uint8_t*>(samples.get()) + y * row_bytes(); }
};

/// As a window, it gives the values that become 0 and 255.
struct ValueRange {
  float black = 0;
  float white = 0;

  ValueRange joined(ValueRange other) const {
    return {std::min(black, other.black), std::max(white, other.white)};
  }
  bool operator==(const ValueRange&) const = default;
};

/// What a whole folder or batch is read in. One that is all zeros is left to each picture.
struct SharedWindows {
  ValueRange uint16;
  ValueRange float32;

  ValueRange& of(SampleType type) { return type == SampleType::uint16 ? uint16 : float32; }
  /// Takes over the choices that are still open here.
  void fill_from(const SharedWindows& other) {
    if (uint16 == ValueRange()) uint16 = other.uint16;
    if (float32 == ValueRange()) float32 = other.float32;
  }
  bool operator==(const SharedWindows&) const = default;
};

/// How stored samples become opaque pixels from 0 to 255.
struct PixelOptions {
  /// The values for black and white in samples of more than 8 bits. Empty means the stated depth,
  /// or else the smallest that holds the values.
  std::vector<float> window = {};
  /// Divides 16-bit samples by 257, keeps other values, drops alpha, reads only the first page and
  /// plain EXIF data, and leaves uint8 arrays as they are.
  bool as_stored = false;
  SharedWindows shared = {};

  /// Whether a folder or batch has yet to be looked through for `shared`.
  bool needs_choice() const { return window.empty() && !as_stored && shared == SharedWindows(); }
};

struct DecodeOptions {
  /// As in PixelOptions.
  bool as_stored = false;
  /// Reads all the slices of a TIFF stack or a NIfTI file.
  bool as_volume = false;
};

/// Whether the file starts as one of the formats that are read. False if it cannot be read.
bool is_picture(const std::filesystem::path& path);
/// The first frame or page, turned as its EXIF or XMP orientation says.
Picture read_picture(const std::filesystem::path& path, DecodeOptions options = {});
Picture decode_picture(std::span<const std::byte> file, DecodeOptions options = {});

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
