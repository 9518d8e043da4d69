#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "cnnscope/picture.h"

namespace cnnscope {

using FileBytes = std::span<const uint8_t>;

Picture decode_png(FileBytes file, DecodeOptions options);
Picture decode_jpeg(FileBytes file, DecodeOptions options);
Picture decode_bmp(FileBytes file, DecodeOptions options);
Picture decode_gif(FileBytes file, DecodeOptions options);
Picture decode_webp(FileBytes file, DecodeOptions options);
Picture decode_tiff(FileBytes file, DecodeOptions options);
Picture decode_heif(FileBytes file, DecodeOptions options);
Picture decode_netpbm(FileBytes file, DecodeOptions options);
Picture decode_nifti(FileBytes file, DecodeOptions options);

/// How much of a file's start tells its format, even through gzip.
inline constexpr size_t kPictureSignatureBytes = 1024;
bool starts_as_heif(std::string_view start);
bool starts_as_netpbm(std::string_view start);
bool starts_as_nifti(std::string_view start);
/// Throws, saying how to convert it, if the file is DICOM.
void refuse_dicom(std::string_view start);
bool is_deep_tiff(FileBytes file);

inline std::string_view text_of(FileBytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

[[noreturn]] void fail_to_decode(std::string_view format, std::string_view cause);
/// Throws unless a picture of this size is within the limit on pixels.
void check_picture_size(int64_t height, int64_t width);

/// Records a depth of less than 16 bits that a file states, unless its values belie it.
void state_depth(Picture& picture, int bits);

/// The orientation, 1 to 8, that a block of EXIF data records, or else XMP; 0 where neither does.
int recorded_orientation(FileBytes exif, std::string_view xmp);
/// Undoes an EXIF or TIFF orientation.
Picture upright(const Picture& stored, int orientation);
/// Converts four inks without a colour profile. `inverted` samples are 0 for full ink.
Picture rgb_from_cmyk(const Picture& inks, bool inverted);

}  // namespace cnnscope
