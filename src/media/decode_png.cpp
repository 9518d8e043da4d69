#include <spng.h>

#include "core/checksum.h"
#include "media/decoders.h"

namespace cnnscope {
namespace {

void check_spng(int status) {
  if (status == SPNG_IO_EOF) fail_to_decode("PNG", "the file is cut short");
  if (status != 0) fail_to_decode("PNG", spng_strerror(status));
}

/// spng reads no further than the last pixel, and drops a damaged transparency or orientation.
void check_png_chunks(std::string_view file) {
  constexpr size_t kSignature = 8, kFraming = 12;
  const auto number_at = [&](size_t at) {
    uint32_t number = 0;
    for (const char byte : file.substr(at, 4)) number = number << 8U | static_cast<uint8_t>(byte);
    return size_t{number};
  };
  for (size_t at = kSignature; at + kFraming <= file.size() && file.substr(at + 4, 4) != "IEND";) {
    const size_t length = number_at(at);
    if (length > file.size() - at - kFraming) check_spng(SPNG_IO_EOF);
    if (continued_crc(0, file.substr(at + 4, 4 + length)) != number_at(at + 8 + length)) {
      fail_to_decode("PNG", "it is damaged, and fails its checksum");
    }
    at += kFraming + length;
  }
}

int png_channels(const spng_ihdr& header) {
  const bool colour = (header.color_type & SPNG_COLOR_TYPE_TRUECOLOR) != 0;
  const bool alpha = (header.color_type & SPNG_COLOR_TYPE_GRAYSCALE_ALPHA) != 0;
  return (colour ? 3 : 1) + (alpha ? 1 : 0);
}

}  // namespace

Picture decode_png(FileBytes file) {
  check_png_chunks({reinterpret_cast<const char*>(file.data()), file.size()});
  const std::unique_ptr<spng_ctx, void (*)(spng_ctx*)> owner(spng_ctx_new(0), spng_ctx_free);
  spng_ctx* png = owner.get();
  constexpr size_t kMetadataBytes = size_t{256} << 20;
  check_spng(spng_set_chunk_limits(png, kMetadataBytes, kMetadataBytes));
  check_spng(spng_set_png_buffer(png, file.data(), file.size()));
  spng_ihdr header{};
  check_spng(spng_get_ihdr(png, &header));
  spng_trns transparency{};
  const int transparency_status = spng_get_trns(png, &transparency);
  if (transparency_status != SPNG_ECHUNKAVAIL) check_spng(transparency_status);

  const bool deep = header.bit_depth == 16;
  int format = SPNG_FMT_PNG;
  int channels = png_channels(header);
  if (transparency_status == 0) {
    format = deep ? SPNG_FMT_RGBA16 : SPNG_FMT_RGBA8;
    channels = 4;
  } else if (header.color_type == SPNG_COLOR_TYPE_INDEXED || header.bit_depth < 8) {
    format = SPNG_FMT_RGB8;
    channels = 3;
  }
  const Picture picture(header.height, header.width, channels,
                        deep ? SampleType::uint16 : SampleType::uint8);
  check_spng(spng_decode_image(png, picture.row(0), picture.height * picture.row_bytes(), format,
                               SPNG_DECODE_TRNS));
  // EXIF data may follow the pixels.
  spng_exif exif{};
  if (spng_get_exif(png, &exif) != 0 &&
      (spng_decode_chunks(png) != 0 || spng_get_exif(png, &exif) != 0)) {
    return picture;
  }
  return upright(picture, exif_orientation({reinterpret_cast<uint8_t*>(exif.data), exif.length}));
}

}  // namespace cnnscope
