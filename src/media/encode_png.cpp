#include "media/encode_png.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "core/checksum.h"
#include "core/error.h"
#include "core/memory.h"
#include "core/shape.h"
#include "core/threads.h"
#include "media/deflate_rows.h"

namespace cnnscope {
namespace {

/// A band stays in the second-level cache from painting to compression.
constexpr int64_t kBandBytes = 256 << 10;
/// Bands held before they go to the sink.
constexpr int64_t kBandsPerThread = 4;
/// A row's bytes. The chunk that holds it, compressed at worst, then keeps within PNG's 2 GB.
constexpr int64_t kLongestPngRow = int64_t{1} << 29;
constexpr int64_t kChunkHead = 8;
constexpr int64_t kChunkFrame = 12;

std::string big_endian(uint32_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

/// Makes a chunk of the `size` bytes that lie at chunk + kChunkHead.
void frame_chunk(char* chunk, const char* type, int64_t size) {
  big_endian(size).copy(chunk, 4);
  std::memcpy(chunk + 4, type, 4);
  const uint32_t checksum = continued_crc(0, std::string_view(chunk + 4, size + 4));
  big_endian(checksum).copy(chunk + kChunkHead + size, 4);
}

std::string png_chunk(const char* type, std::string_view contents) {
  std::string chunk(contents.size() + kChunkFrame, '\0');
  contents.copy(chunk.data() + kChunkHead, contents.size());
  frame_chunk(chunk.data(), type, std::ssize(contents));
  return chunk;
}

std::string software_chunk() { return png_chunk("tEXt", {"Software\0cnnscope", 17}); }

std::string png_start(const PngSource& source) {
  const bool indexed = !source.palette.empty();
  const std::string format = {8, static_cast<char>(indexed ? 3 : 2), 0, 0, 0};
  std::string start = "\x89PNG\r\n\x1a\n";
  start += png_chunk("IHDR", big_endian(source.width) + big_endian(source.height) + format);
  start += software_chunk();
  if (indexed) {
    start += png_chunk("PLTE", {reinterpret_cast<const char*>(source.palette.data()),
                                source.palette.size_bytes()});
  }
  return start + png_chunk("IDAT", "\x78\x01");
}

class PngBands {
 public:
  struct Band {
    int64_t top = 0;
    int64_t rows = 0;
    int64_t fresh = 0;
  };

  explicit PngBands(const PngSource& source)
      : source_(source),
        pixel_bytes_(source.palette.empty() ? 3 : 1),
        row_bytes_(source.width * pixel_bytes_) {
    const int64_t fresh =
        source.height - std::count(source.fresh.begin(), source.fresh.end(), false);
    const int64_t count = std::max<int64_t>(1, ceil_div(fresh * row_bytes_, kBandBytes));
    const int64_t each = std::max<int64_t>(1, ceil_div(fresh, count));
    for (int64_t y = 0; y < source.height; ++y) {
      if (y == 0 || (is_fresh(y) && bands_.back().fresh == each)) bands_.push_back({y});
      bands_.back().rows += 1;
      bands_.back().fresh += is_fresh(y) ? 1 : 0;
    }
  }

  std::span<const Band> all() const { return bands_; }
  int64_t scanline_bytes(const Band& band) const { return band.rows * (row_bytes_ + 1); }
  int64_t chunk_bound(const Band& band) const {
    return kChunkFrame + deflated_rows_bound(row_bytes_, band.fresh, band.rows - band.fresh);
  }

  DeflatedRows encode(const Band& band, char* chunk) const {
    const std::shared_ptr<void> pixels = allocate(band.fresh * row_bytes_);
    std::vector<uint8_t*> rows(band.rows);
    for (int64_t y = 0, used = 0; y < band.rows; ++y) {
      if (is_fresh(band.top + y))
        rows[y] = static_cast<uint8_t*>(pixels.get()) + used++ * row_bytes_;
    }
    source_.paint(band.top, rows);
    const DeflatedRows deflated = deflate_rows(rows, row_bytes_, pixel_bytes_,
                                               reinterpret_cast<uint8_t*>(chunk + kChunkHead));
    frame_chunk(chunk, "IDAT", deflated.bytes);
    return deflated;
  }

 private:
  bool is_fresh(int64_t y) const { return y == 0 || source_.fresh.empty() || source_.fresh[y]; }

  const PngSource& source_;
  int64_t pixel_bytes_;
  int64_t row_bytes_;
  std::vector<Band> bands_;
};

}  // namespace

bool is_own_png(std::string_view start) {
  return start.starts_with("\x89PNG") && start.find(software_chunk()) != std::string_view::npos;
}

void encode_png(const PngSource& source, const ByteSink& sink) {
  if (std::min(source.height, source.width) < 1 ||
      std::max(source.height, source.width * 3) > kLongestPngRow) {
    fail("a picture of {}x{} does not fit a PNG. Choose another layout or a smaller input",
         source.height, source.width);
  }
  const PngBands bands(source);
  std::string start = png_start(source);
  uint32_t adler = 1;
  for (std::span<const PngBands::Band> left = bands.all(); !left.empty();) {
    const int64_t count = std::min(std::ssize(left), kBandsPerThread * thread_count());
    std::vector<int64_t> offsets = {std::ssize(start)};
    for (const auto& band : left.first(count))
      offsets.push_back(offsets.back() + bands.chunk_bound(band));
    const std::shared_ptr<void> memory = allocate(offsets.back());
    char* const buffer = static_cast<char*>(memory.get());
    std::vector<DeflatedRows> deflated(count);
    parallel_for(count,
                 [&](int64_t i) { deflated[i] = bands.encode(left[i], buffer + offsets[i]); });

    // One write costs less than several, even with the copying that joins them.
    char* end = std::copy(start.begin(), start.end(), buffer);
    start.clear();
    for (int64_t i = 0; i < count; ++i) {
      adler = adler32_combine(adler, deflated[i].adler, bands.scanline_bytes(left[i]));
      if (i > 0) std::memmove(end, buffer + offsets[i], deflated[i].bytes + kChunkFrame);
      end += deflated[i].bytes + kChunkFrame;
    }
    sink({buffer, end});
    left = left.subspan(count);
  }
  const std::string empty_last_block = {3, 0};
  sink(png_chunk("IDAT", empty_last_block + big_endian(adler)) + png_chunk("IEND", ""));
}

}  // namespace cnnscope
