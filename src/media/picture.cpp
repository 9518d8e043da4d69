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
#include "media/pixels.h"
#include "media/signature.h"

namespace cnnscope {
namespace {

using Decoder = Picture (*)(FileBytes, DecodeOptions);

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
  if (starts_as_heif(start)) return decode_heif;
  if (starts_as_netpbm(start)) return decode_netpbm;
  return starts_as_nifti(start) ? decode_nifti : nullptr;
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
    rgb.white = 65535;
  }
  rgb.changes.emplace_back("CMYK converted to RGB");
  return rgb;
}

void state_depth(Picture& picture, int bits) {
  if (picture.type != SampleType::uint16 || bits < 8 || bits >= 16) return;
  const auto white = static_cast<float>((1 << bits) - 1);
  if (value_range(picture).white <= white) picture.white = white;
}

void refuse_dicom(std::string_view start) {
  constexpr size_t kPreamble = 128;
  if (start.size() < kPreamble || !start.substr(kPreamble).starts_with("DICM")) return;
  fail(
      "is a DICOM file, which is not read. Convert its folder to NIfTI with 'dcm2niix FOLDER', "
      "or the file to PNG with DCMTK's 'dcmj2pnm +Wm +on FILE picture.png'");
}

bool is_picture(const std::filesystem::path& path) {
  return decoder_for(file_signature(path, kPictureSignatureBytes)) != nullptr;
}

Picture decode_picture(std::span<const std::byte> file, DecodeOptions options) {
  const FileBytes bytes(reinterpret_cast<const uint8_t*>(file.data()), file.size());
  const Decoder decode = decoder_for(text_of(bytes).substr(0, kPictureSignatureBytes));
  if (!decode) {
    refuse_mistaken_file(text_of(bytes));
    refuse_dicom(text_of(bytes));
    fail(
        "is not a PNG, JPEG, BMP, GIF, WebP, TIFF, HEIC, AVIF, PPM, PGM or NIfTI picture. Convert "
        "it to one");
  }
  return decode(bytes, options);
}

Picture read_picture(const std::filesystem::path& path, DecodeOptions options) {
  return within(path.string(),
                [&] { return decode_picture(MappedFile::open(path)->bytes(), options); });
}

Picture read_if_deep(const std::filesystem::path& path, bool as_volume) {
  constexpr size_t kPngDepthAt = 24;
  const std::string start = file_signature(path, kPictureSignatureBytes);
  const Decoder decode = decoder_for(start);
  const bool is_deep_png =
      decode == decode_png && start.size() > kPngDepthAt && start[kPngDepthAt] == 16;
  if (!is_deep_png && decode != decode_tiff && decode != decode_netpbm && decode != decode_nifti)
    return {};
  const auto file = MappedFile::open(path);
  const FileBytes bytes(reinterpret_cast<const uint8_t*>(file->text().data()), file->text().size());
  if (decode == decode_tiff && !is_deep_tiff(bytes)) return {};
  return decode(bytes, {.as_volume = as_volume});
}

}  // namespace cnnscope
