#include <tiffio.h>

#include <algorithm>
#include <bit>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/input_limits.h"
#include "core/memory.h"
#include "core/shape.h"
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
    description = field<const char*>(TIFFTAG_IMAGEDESCRIPTION, "");
  }
  ~TiffFile() { TIFFClose(tiff_); }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_; }
  bool has_failed() const { return !error_.empty(); }
  void check(bool succeeded) const {
    if (!succeeded) fail_to_decode("TIFF", error_.empty() ? "the file is damaged" : error_);
  }
  template <class Value = uint16_t>
  Value field(uint32_t tag, Value absent = 0) const {
    TIFFGetFieldDefaulted(tiff_, tag, &absent);
    return absent;
  }
  /// The values of a tag that holds a list.
  template <class Count, class Value>
  std::span<const Value> list(uint32_t tag) const {
    Count count = 0;
    Value* values = nullptr;
    TIFFGetField(tiff_, tag, &count, &values);
    return {values, count};
  }
  /// The number after `key` in the description that ImageJ, OME-TIFF and tifffile write; else 0.
  int64_t described(std::string_view key) const {
    const size_t at = description.find(key);
    return at == std::string::npos ? 0 : std::strtol(&description[at + key.size()], nullptr, 10);
  }

  /// That of the first page.
  std::string description;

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

/// Spreads a row of samples of 9 to 15 bits, which are packed from the high bit down.
void unpack_tiff_row(const uint8_t* packed, int bits, std::vector<uint16_t>& samples) {
  uint32_t waiting = 0;
  int count = 0;
  for (uint16_t& sample : samples) {
    for (; count < bits; count += 8) waiting = waiting << 8U | *packed++;
    count -= bits;
    sample = waiting >> count & ((1U << bits) - 1);
  }
}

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
  const int bits = file.field(TIFFTAG_BITSPERSAMPLE);
  const int64_t stored_row = ceil_div(width * step / sample * bits, 8);
  std::vector<uint16_t> unpacked(bits % 8 == 0 ? 0 : width * step / sample);

  for (int plane = 0; plane < (planar ? picture.channels : 1); ++plane) {
    for (int64_t top = 0; top < picture.height; top += height) {
      const int64_t rows = std::min(height, picture.height - top);
      for (int64_t left = 0; left < picture.width; left += width) {
        const tmsize_t got = tiled ? TIFFReadTile(tiff, block.get(), left, top, 0, plane)
                                   : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane),
                                                          block.get(), size);
        file.check(got >= rows * stored_row);
        for (int64_t y = 0; y < rows; ++y) {
          const uint8_t* from = static_cast<const uint8_t*>(block.get()) + y * stored_row;
          if (!unpacked.empty()) {
            unpack_tiff_row(from, bits, unpacked);
            from = reinterpret_cast<const uint8_t*>(unpacked.data());
          }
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
  picture.last_channel = Picture::LastChannel::premultiplied_alpha;
  // Asking for the file's own orientation leaves the rows as they are stored.
  file.check(TIFFReadRGBAImageOriented(file.get(), width, height,
                                       static_cast<uint32_t*>(picture.samples.get()), orientation,
                                       1) != 0);
  return picture;
}

/// Packed samples state their depth by themselves, and those in 16 bits may in a tag.
int stated_tiff_depth(const TiffFile& file) {
  const int bits = file.field(TIFFTAG_BITSPERSAMPLE);
  if (bits < 16) return bits;
  const unsigned levels = file.field(TIFFTAG_MAXSAMPLEVALUE) + 1U;
  if (levels < 65536 && std::has_single_bit(levels)) return std::countr_zero(levels);
  return static_cast<int>(file.described("SignificantBits=\""));
}

Picture::LastChannel last_tiff_channel(const TiffFile& file) {
  const auto extra = file.list<uint16_t, uint16_t>(TIFFTAG_EXTRASAMPLES);
  if (extra.empty() || extra[0] == EXTRASAMPLE_UNASSALPHA) return Picture::LastChannel::alpha;
  return extra[0] == EXTRASAMPLE_ASSOCALPHA ? Picture::LastChannel::premultiplied_alpha
                                            : Picture::LastChannel::band;
}

Picture read_stored_tiff_page(const TiffFile& file, DecodeOptions options) {
  const int64_t height = file.field<uint32_t>(TIFFTAG_IMAGELENGTH);
  const int64_t width = file.field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  check_picture_size(height, width);
  const int bits = file.field(TIFFTAG_BITSPERSAMPLE);
  const int format = file.field(TIFFTAG_SAMPLEFORMAT);
  const int samples = file.field(TIFFTAG_SAMPLESPERPIXEL);
  const int colours = file.field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  const bool inks = colours == PHOTOMETRIC_SEPARATED && samples >= 4;
  // libtiff's own inversion keeps only the top 8 bits.
  const bool negative =
      colours == PHOTOMETRIC_MINISWHITE && samples == 1 && bits > 8 && !options.as_stored;
  const bool direct =
      negative || colours == PHOTOMETRIC_MINISBLACK || (colours == PHOTOMETRIC_RGB && samples >= 3);
  const auto described = [&](Picture picture) {
    picture.is_negative = negative;
    picture.last_channel = last_tiff_channel(file);
    state_depth(picture, stated_tiff_depth(file));
    return picture;
  };
  if (colours == PHOTOMETRIC_MINISBLACK && samples > 2) {
    fail("this TIFF has {} bands that are not colours. Save them as a .npy array", samples);
  }
  const int channels = std::min(samples, 4);
  if ((direct || inks) && format == SAMPLEFORMAT_UINT &&
      (bits == 8 || bits == 16 || (direct && bits > 8 && bits < 16))) {
    const Picture picture(height, width, channels,
                          bits == 8 ? SampleType::uint8 : SampleType::uint16);
    read_tiff_samples(file, picture);
    return inks ? rgb_from_cmyk(picture, false) : described(picture);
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
      return described(kind.read(file, height, width, channels));
    }
  }
  return read_tiff_as_rgba(file, height, width, file.field(TIFFTAG_ORIENTATION));
}

Picture read_tiff_page(const TiffFile& file, int64_t page, DecodeOptions options) {
  // Going to a page by its number reads all those before it.
  const bool is_next = page == TIFFCurrentDirectory(file.get()) + 1;
  if (page != TIFFCurrentDirectory(file.get())) {
    file.check((is_next ? TIFFReadDirectory(file.get()) : TIFFSetDirectory(file.get(), page)) != 0);
  }
  uint16_t orientation = 0;
  if (TIFFGetField(file.get(), TIFFTAG_ORIENTATION, &orientation) == 0 && !options.as_stored) {
    orientation =
        recorded_orientation({}, text_of(file.list<uint32_t, uint8_t>(TIFFTAG_XMLPACKET)));
  }
  return upright(read_stored_tiff_page(file, options), orientation);
}

/// How a stack's pages divide into slices, and into channels with a page each.
struct TiffStack {
  TiffStack(const TiffFile& file, int64_t pages) {
    const auto says = [&](const char* text) {
      return file.description.find(text) != std::string::npos;
    };
    if (says("ImageJ=")) channels = file.described("\nchannels=");
    if (says("<OME")) channels = file.described(" SizeC=\"");
    if (says(R"("axes": "CYX")")) channels = pages;
    if (channels < 1 || pages % channels != 0 || file.field(TIFFTAG_SAMPLESPERPIXEL) > 1)
      channels = 1;
    slices = pages / channels;
    if (says("<OME") && !says("DimensionOrder=\"XYC")) {
      channel_step =
          std::clamp<int64_t>(says("XYZTC") || says("XYTZC")
                                  ? slices
                                  : file.described(says("XYZCT") ? " SizeZ=\"" : " SizeT=\""),
                              1, slices);
    }
  }

  int64_t page(int64_t slice, int64_t channel) const {
    return (slice / channel_step * channels + channel) * channel_step + slice % channel_step;
  }

  int64_t channels = 1;
  int64_t slices = 1;
  /// How many pages on a slice's next channel is.
  int64_t channel_step = 1;
};

Picture join_tiff_pages(const TiffFile& file, const TiffStack& stack, const Picture& first,
                        int64_t slices, DecodeOptions options) {
  Picture joined(first.height * slices, first.width, first.channels * stack.channels, first.type);
  joined.last_channel = stack.channels > 1 ? Picture::LastChannel::band : first.last_channel;
  joined.white = first.white;
  joined.is_negative = first.is_negative;
  joined.slices = slices;
  joined.changes = first.changes;
  if (stack.channels > 1)
    joined.changes.push_back(fmt::format("{} pages joined as channels", stack.channels));
  const int64_t bytes = first.pixel_bytes();
  for (int64_t i = 0; i < slices * stack.channels; ++i) {
    const int64_t slice = i / stack.channels, channel = i % stack.channels;
    const Picture page = i == 0 ? first : read_tiff_page(file, stack.page(slice, channel), options);
    if (page.height != first.height || page.width != first.width ||
        page.channels != first.channels || page.type != first.type) {
      fail("the pages of this TIFF differ in size or type. Save only those of one stack");
    }
    if (page.white != first.white) joined.white = 0;
    uint8_t* to = joined.row(slice * first.height) + channel * bytes;
    for (int64_t pixel = 0; pixel < page.height * page.width; ++pixel) {
      std::memcpy(to + pixel * joined.pixel_bytes(), page.row(0) + pixel * bytes, bytes);
    }
  }
  return joined;
}

}  // namespace

bool is_deep_tiff(FileBytes file) {
  const TiffFile tiff(file);
  return tiff.field(TIFFTAG_BITSPERSAMPLE) > 8 ||
         tiff.field(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_INT;
}

Picture decode_tiff(FileBytes file, DecodeOptions options) {
  const TiffFile tiff(file);
  Picture picture = read_tiff_page(tiff, 0, options);
  if (options.as_stored && !options.as_volume) return picture;
  const int64_t pages = std::max<int64_t>(TIFFNumberOfDirectories(tiff.get()), 1);
  const TiffStack stack(tiff, pages);
  const bool fits = stack.channels == 1 || (stack.channels <= 4 && picture.channels == 1);
  if (options.as_volume) {
    if (!fits)
      fail("the {} channels of this TIFF are not colours. Save them as a .npy array",
           stack.channels);
    if (tiff.described("\nimages=") > pages || tiff.has_failed())
      fail_to_decode("TIFF", "some of its pages are missing");
    return join_tiff_pages(tiff, stack, picture, stack.slices, options);
  }
  const bool joins = fits && stack.channels > 1;
  if (joins) picture = join_tiff_pages(tiff, stack, picture, 1, options);
  if (const int64_t count = joins ? stack.slices : pages; count > 1) {
    picture.changes.push_back(fmt::format("the first of {} {}", count, joins ? "slices" : "pages"));
  }
  return picture;
}

}  // namespace cnnscope
