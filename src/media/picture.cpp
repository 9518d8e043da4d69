#include "cnnscope/picture.h"

#include <algorithm>
#include <limits>

#include "core/error.h"
#include "core/files.h"
#include "core/input_limits.h"
#include "core/memory.h"
#include "core/mistaken_file.h"
#include "core/text.h"
#include "media/decoders.h"
#include "media/signature.h"

namespace cnnscope {
namespace {

using Decoder = Picture (*)(FileBytes);

Decoder decoder_for(std::string_view start) {
  using namespace std::string_view_literals;
  const auto has = [&](size_t at, std::string_view mark) {
    return at <= start.size() && start.substr(at).starts_with(mark);
  };
  if (has(0, "\x89PNG")) return decode_png;
  if (has(0, "\xff\xd8\xff")) return decode_jpeg;
  // Two letters could start any text, so the high bytes of the header's size must be there too.
  if (has(0, "BM") && has(15, "\0\0\0"sv)) return decode_bmp;
  if (has(0, "GIF87a") || has(0, "GIF89a")) return decode_gif;
  if (has(0, "RIFF") && has(8, "WEBP")) return decode_webp;
  for (const std::string_view mark : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (has(0, mark)) return decode_tiff;
  }
  return nullptr;
}

template <class Sample>
void convert_inks(const Picture& inks, bool inverted, const Picture& rgb) {
  constexpr uint32_t kFull = std::numeric_limits<Sample>::max();
  const auto* from = static_cast<const Sample*>(inks.samples.get());
  auto* to = static_cast<Sample*>(rgb.samples.get());
  const auto light = [&](Sample ink) { return inverted ? ink : kFull - ink; };
  for (int64_t left = inks.height * inks.width; left > 0; --left, from += inks.channels) {
    for (int c = 0; c < 3; ++c) *to++ = (light(from[c]) * light(from[3]) + kFull / 2) / kFull;
  }
}

}  // namespace

void fail_to_decode(std::string_view format, std::string_view cause) {
  fail("this {} cannot be read: {}. Save or download it again", format, printable(cause));
}

void check_picture_size(int64_t height, int64_t width) {
  if (height < 1 || width < 1) fail("a picture of {}x{} has no pixels", height, width);
  if (height > limits::kPixels / width || std::max(height, width) > limits::kSpatialExtent) {
    fail("a picture of {}x{} is past the limit of {} pixels, or {} a side. Shrink it first", height,
         width, limits::kPixels, limits::kSpatialExtent);
  }
}

Picture::Picture(int64_t rows, int64_t columns, int64_t samples_per_pixel, SampleType sample_type)
    : height(rows), width(columns), channels(samples_per_pixel), type(sample_type) {
  check_picture_size(height, width);
  if (channels < 1 || channels > 4) fail("a picture has 1 to 4 channels, not {}", channels);
  samples = allocate(height * row_bytes());
}

Picture rgb_from_cmyk(const Picture& inks, bool inverted) {
  Picture rgb(inks.height, inks.width, 3, inks.type);
  if (inks.type == SampleType::uint8) {
    convert_inks<uint8_t>(inks, inverted, rgb);
  } else {
    convert_inks<uint16_t>(inks, inverted, rgb);
  }
  return rgb;
}

bool is_picture(const std::filesystem::path& path) {
  return decoder_for(file_signature(path)) != nullptr;
}

Picture decode_picture(std::span<const std::byte> file) {
  const std::string_view contents(reinterpret_cast<const char*>(file.data()), file.size());
  const Decoder decode = decoder_for(contents);
  if (!decode) {
    refuse_mistaken_file(contents);
    fail("is not a PNG, JPEG, BMP, GIF, WebP or TIFF picture. Convert it to one");
  }
  return decode({reinterpret_cast<const uint8_t*>(file.data()), file.size()});
}

Picture read_picture(const std::filesystem::path& path) {
  return within(path.string(), [&] { return decode_picture(MappedFile::open(path)->bytes()); });
}

}  // namespace cnnscope
