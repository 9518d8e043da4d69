#include <spng.h>

#include <algorithm>
#include <vector>

#include "core/checksum.h"
#include "media/decoders.h"

namespace cnnscope {
namespace {

void check_spng(int status) {
  if (status == SPNG_IO_EOF) fail_to_decode("PNG", "the file is cut short");
  if (status != 0) fail_to_decode("PNG", spng_strerror(status));
}

/// spng reads no further than the last pixel, and drops a damaged transparency or orientation.
/// It also drops EXIF data that keeps JPEG's prefix, so the EXIF data is returned from here.
FileBytes check_png_chunks(FileBytes bytes) {
  const std::string_view file = text_of(bytes);
  FileBytes exif;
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
    if (exif.empty() && file.substr(at + 4, 4) == "eXIf") exif = bytes.subspan(at + 8, length);
    at += kFraming + length;
  }
  return exif;
}

std::string_view png_xmp(spng_ctx* png) {
  uint32_t count = 0;
  // Text may follow the pixels.
  spng_decode_chunks(png);
  if (spng_get_text(png, nullptr, &count) != 0) return {};
  std::vector<spng_text> texts(count);
  spng_get_text(png, texts.data(), &count);
  for (const spng_text& text : texts) {
    if (text.text && text.keyword == std::string_view("XML:com.adobe.xmp")) return text.text;
  }
  return {};
}

/// The standard has the significant bits shifted to the top, but cameras also leave them in place.
void state_png_depth(spng_ctx* png, Picture& picture) {
  spng_sbit significant{};
  if (spng_get_sbit(png, &significant) != 0) return;
  const int bits = std::max(significant.grayscale_bits, significant.green_bits);
  if (bits < 8 || bits >= 16) return;
  const std::span samples(static_cast<const uint16_t*>(picture.samples.get()),
                          picture.height * picture.width * picture.channels);
  const auto is_shifted = [&](uint16_t sample) { return sample % (1 << (16 - bits)) <= 1; };
  if (!std::ranges::all_of(samples, is_shifted)) state_depth(picture, bits);
  if (picture.white == 0) picture.white = 65535;
}

int png_channels(const spng_ihdr& header) {
  const bool colour = (header.color_type & SPNG_COLOR_TYPE_TRUECOLOR) != 0;
  const bool alpha = (header.color_type & SPNG_COLOR_TYPE_GRAYSCALE_ALPHA) != 0;
  return (colour ? 3 : 1) + (alpha ? 1 : 0);
}

}  // namespace

Picture decode_png(FileBytes file, DecodeOptions options) {
  const FileBytes exif = check_png_chunks(file);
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
  Picture picture(header.height, header.width, channels,
                  deep ? SampleType::uint16 : SampleType::uint8);
  check_spng(spng_decode_image(png, picture.row(0), picture.height * picture.row_bytes(), format,
                               SPNG_DECODE_TRNS));
  if (options.as_stored) {
    return text_of(exif).starts_with("Exif") ? picture
                                             : upright(picture, recorded_orientation(exif, {}));
  }
  if (deep) state_png_depth(png, picture);
  return upright(picture, recorded_orientation(exif, png_xmp(png)));
}

}  // namespace cnnscope
