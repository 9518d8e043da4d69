#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "cnnscope/picture.h"

namespace cnnscope {

using FileBytes = std::span<const uint8_t>;

Picture decode_png(FileBytes file);
Picture decode_jpeg(FileBytes file);
Picture decode_bmp(FileBytes file);
Picture decode_gif(FileBytes file);
Picture decode_webp(FileBytes file);
Picture decode_tiff(FileBytes file);

[[noreturn]] void fail_to_decode(std::string_view format, std::string_view cause);
/// Throws unless a picture of this size is within the limit on pixels.
void check_picture_size(int64_t height, int64_t width);

/// The orientation, 1 to 8, that a block of EXIF data records; 1 where it records none.
int exif_orientation(FileBytes exif);
/// Undoes an EXIF or TIFF orientation.
Picture upright(const Picture& stored, int orientation);
/// Converts four inks without a colour profile. `inverted` samples are 0 for full ink.
Picture rgb_from_cmyk(const Picture& inks, bool inverted);

}  // namespace cnnscope
