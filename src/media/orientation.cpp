#include <libexif/exif-data.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"
#include "media/decoders.h"

namespace cnnscope {
namespace {

int exif_orientation(FileBytes exif) {
  // libexif wants the prefix that JPEG has and that PNG and WebP mostly leave out.
  constexpr std::string_view kPrefix("Exif\0\0", 6);
  std::string block(exif.begin(), exif.end());
  if (!block.starts_with(kPrefix)) block.insert(0, kPrefix);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(data.get(), reinterpret_cast<const uint8_t*>(block.data()), block.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (!entry || entry->size < 2) return 0;
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  const bool wide = entry->format == EXIF_FORMAT_LONG && entry->size >= 4;
  const uint32_t value =
      wide ? exif_get_long(entry->data, order) : exif_get_short(entry->data, order);
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

}  // namespace

int recorded_orientation(FileBytes exif, std::string_view xmp) {
  if (const int orientation = exif.empty() ? 0 : exif_orientation(exif)) return orientation;
  // The property is written as an attribute or as an element.
  constexpr std::string_view kName = "tiff:Orientation";
  const size_t name = xmp.find(kName);
  if (name == std::string_view::npos) return 0;
  const size_t value = xmp.find_first_not_of("=\"'> \t\r\n", name + kName.size());
  return value < xmp.size() && xmp[value] >= '1' && xmp[value] <= '8' ? xmp[value] - '0' : 0;
}

Picture upright(const Picture& stored, int orientation) {
  if (orientation < 2 || orientation > 8) return stored;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int64_t pixel = stored.pixel_bytes();
  const uint8_t* corner = stored.row(from_bottom ? stored.height - 1 : 0) +
                          (from_right ? stored.row_bytes() - pixel : 0);
  int64_t across = from_right ? -pixel : pixel;
  int64_t down = from_bottom ? -stored.row_bytes() : stored.row_bytes();
  if (transposed) std::swap(across, down);

  Picture result = stored;
  if (transposed) std::swap(result.height, result.width);
  result.samples = allocate(result.height * result.row_bytes());
  result.changes.emplace_back("turned upright");
  // Several rows at a time, so that a quarter turn uses all of each cache line that it reads.
  constexpr int64_t kRows = 16;
  const int64_t row_bytes = result.row_bytes();
  parallel_for(ceil_div(result.height, kRows), [&](int64_t band) {
    const int64_t rows = std::min(kRows, result.height - band * kRows);
    for (int64_t x = 0; x < result.width; ++x) {
      const uint8_t* from = corner + band * kRows * down + x * across;
      uint8_t* to = result.row(band * kRows) + x * pixel;
      for (int64_t y = 0; y < rows; ++y) {
        // A constant size turns the commonest copy into two moves.
        if (pixel == 3) {
          std::memcpy(to + y * row_bytes, from + y * down, 3);
        } else {
          std::memcpy(to + y * row_bytes, from + y * down, pixel);
        }
      }
    }
  });
  return result;
}

}  // namespace cnnscope
