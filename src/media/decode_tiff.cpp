#include <tiffio.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/memory.h"
#include "media/decoders.h"

namespace cnnscope {
namespace {

/// libtiff's view of a file in memory, with its messages kept off the terminal.
class TiffFile {
 public:
  explicit TiffFile(FileBytes bytes) : bytes_(bytes) {
    TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetMaxSingleMemAlloc(options, limits::kUnpackedBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options, keep_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options, [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_ = TIFFClientOpenExt(
        "TIFF", "r", this, read, [](thandle_t, void*, tmsize_t) { return tmsize_t{0}; }, seek,
        [](thandle_t) { return 0; }, [](thandle_t file) { return toff_t{of(file).bytes_.size()}; },
        nullptr, nullptr, options);
    TIFFOpenOptionsFree(options);
    check(tiff_ != nullptr);
  }
  ~TiffFile() { TIFFClose(tiff_); }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_; }
  void check(bool succeeded) const {
    if (!succeeded) fail_to_decode("TIFF", error_.empty() ? "the file is damaged" : error_);
  }
  template <class Value = uint16_t>
  Value field(uint32_t tag, Value absent = 0) const {
    TIFFGetFieldDefaulted(tiff_, tag, &absent);
    return absent;
  }

 private:
  static TiffFile& of(void* file) { return *static_cast<TiffFile*>(file); }
  static tmsize_t read(thandle_t handle, void* to, tmsize_t wanted) {
    TiffFile& file = of(handle);
    const FileBytes left = file.bytes_.subspan(std::min<size_t>(file.at_, file.bytes_.size()));
    const size_t count = std::min<size_t>(wanted, left.size());
    std::copy_n(left.data(), count, static_cast<uint8_t*>(to));
    file.at_ += count;
    return static_cast<tmsize_t>(count);
  }
  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    TiffFile& file = of(handle);
    return file.at_ = offset + (from == SEEK_SET   ? 0
                                : from == SEEK_CUR ? file.at_
                                                   : file.bytes_.size());
  }
  static int keep_error(TIFF*, void* file, const char*, const char* format, va_list arguments) {
    char message[256];
    std::vsnprintf(message, sizeof message, format, arguments);
    of(file).error_ = message;
    return 1;
  }

  FileBytes bytes_;
  toff_t at_ = 0;
  std::string error_;
  TIFF* tiff_ = nullptr;
};

/// Copies the first `picture.channels` samples of each pixel out of strips or tiles, as stored.
void read_tiff_samples(const TiffFile& file, const Picture& picture) {
  TIFF* tiff = file.get();
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const bool planar = file.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int64_t width = tiled ? file.field<uint32_t>(TIFFTAG_TILEWIDTH) : picture.width;
  const int64_t height = file.field<uint32_t>(tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
  const tmsize_t size = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
  file.check(width > 0 && height > 0 && size > 0 && size <= limits::kUnpackedBytes);
  const std::shared_ptr<void> block = allocate(size);
  const auto sample = static_cast<int64_t>(picture.type);
  const int64_t step = planar ? sample : sample * file.field(TIFFTAG_SAMPLESPERPIXEL);
  const int64_t taken = planar ? sample : picture.pixel_bytes();

  for (int plane = 0; plane < (planar ? picture.channels : 1); ++plane) {
    for (int64_t top = 0; top < picture.height; top += height) {
      const int64_t rows = std::min(height, picture.height - top);
      for (int64_t left = 0; left < picture.width; left += width) {
        const tmsize_t got = tiled ? TIFFReadTile(tiff, block.get(), left, top, 0, plane)
                                   : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane),
                                                          block.get(), size);
        file.check(got >= rows * width * step);
        for (int64_t y = 0; y < rows; ++y) {
          const uint8_t* from = static_cast<const uint8_t*>(block.get()) + y * width * step;
          uint8_t* to = picture.row(top + y) + left * picture.pixel_bytes() + plane * sample;
          for (int64_t x = 0; x < std::min(width, picture.width - left); ++x) {
            std::memcpy(to + x * picture.pixel_bytes(), from + x * step, taken);
          }
        }
      }
    }
  }
}

/// Signed, 32-bit and 64-bit samples have no agreed full scale, so they keep their values.
template <class Sample>
Picture read_tiff_numbers(const TiffFile& file, int64_t height, int64_t width, int channels) {
  Picture stored;
  stored.height = height;
  stored.width = width;
  stored.channels = channels;
  stored.type = static_cast<SampleType>(sizeof(Sample));
  stored.samples = allocate(height * stored.row_bytes());
  read_tiff_samples(file, stored);
  Picture picture(height, width, channels, SampleType::float32);
  std::copy_n(static_cast<const Sample*>(stored.samples.get()), height * width * channels,
              static_cast<float*>(picture.samples.get()));
  return picture;
}

/// Palettes, fewer than 8 bits, YCbCr and Lab, through libtiff's own conversion.
Picture read_tiff_as_rgba(const TiffFile& file, int64_t height, int64_t width, int orientation) {
  char cause[1024];
  if (!TIFFRGBAImageOK(file.get(), cause)) {
    fail("this kind of TIFF is not read ({}). Convert it to PNG or .npy", cause);
  }
  Picture picture(height, width, 4);
  // Asking for the file's own orientation leaves the rows as they are stored.
  file.check(TIFFReadRGBAImageOriented(file.get(), width, height,
                                       static_cast<uint32_t*>(picture.samples.get()), orientation,
                                       1) != 0);
  return picture;
}

Picture read_tiff_page(const TiffFile& file, int orientation) {
  const int64_t height = file.field<uint32_t>(TIFFTAG_IMAGELENGTH);
  const int64_t width = file.field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  check_picture_size(height, width);
  const int bits = file.field(TIFFTAG_BITSPERSAMPLE);
  const int format = file.field(TIFFTAG_SAMPLEFORMAT);
  const int samples = file.field(TIFFTAG_SAMPLESPERPIXEL);
  const int colours = file.field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  const bool inks = colours == PHOTOMETRIC_SEPARATED && samples >= 4;
  const bool direct =
      colours == PHOTOMETRIC_MINISBLACK || (colours == PHOTOMETRIC_RGB && samples >= 3);
  if (colours == PHOTOMETRIC_MINISBLACK && samples > 2) {
    fail("this TIFF has {} bands that are not colours. Save them as a .npy array", samples);
  }
  const int channels = std::min(samples, 4);
  if ((direct || inks) && format == SAMPLEFORMAT_UINT && (bits == 8 || bits == 16)) {
    const Picture picture(height, width, channels, static_cast<SampleType>(bits / 8));
    read_tiff_samples(file, picture);
    return inks ? rgb_from_cmyk(picture, false) : picture;
  }
  constexpr struct {
    int format;
    int bits;
    Picture (*read)(const TiffFile&, int64_t, int64_t, int);
  } kNumbers[] = {{SAMPLEFORMAT_INT, 8, read_tiff_numbers<int8_t>},
                  {SAMPLEFORMAT_INT, 16, read_tiff_numbers<int16_t>},
                  {SAMPLEFORMAT_INT, 32, read_tiff_numbers<int32_t>},
                  {SAMPLEFORMAT_UINT, 32, read_tiff_numbers<uint32_t>},
                  {SAMPLEFORMAT_IEEEFP, 32, read_tiff_numbers<float>},
                  {SAMPLEFORMAT_IEEEFP, 64, read_tiff_numbers<double>}};
  for (const auto& kind : kNumbers) {
    if (direct && kind.format == format && kind.bits == bits) {
      return kind.read(file, height, width, channels);
    }
  }
  return read_tiff_as_rgba(file, height, width, orientation);
}

}  // namespace

Picture decode_tiff(FileBytes file) {
  const TiffFile tiff(file);
  const int orientation = tiff.field(TIFFTAG_ORIENTATION);
  return upright(read_tiff_page(tiff, orientation), orientation);
}

}  // namespace cnnscope
