#include "kernels/scanlines.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/scanlines.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Tiles are a few bytes wide, so every store is a whole vector that the next one overlaps.
void draw_tile_line(const TileLine& tile_line, uint8_t* out) {
  const TileLine line = tile_line;
  const hn::CappedTag<uint8_t, 16> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto fill = [&](uint8_t value, uint8_t* to, int64_t count) HWY_ATTR {
    for (int64_t i = 0; i < count; i += lanes) hn::StoreU(hn::Set(d, value), d, to + i);
  };
  alignas(16) uint8_t sources[16] = {};
  for (int64_t i = 1, source = 0; i < lanes; ++i) {
    source += i == (source + 1) * line.zoom ? 1 : 0;
    sources[i] = static_cast<uint8_t>(source);
  }
  const auto spread = hn::Load(d, sources);
  const int64_t at_once = lanes / line.zoom;
  for (int64_t tile = 0; tile < line.tiles; ++tile) {
    const uint8_t* values = line.first + tile * line.tile_stride;
    if (at_once == 0) {
      for (int64_t x = 0; x < line.width; ++x) fill(values[x], out + x * line.zoom, line.zoom);
    } else {
      for (int64_t x = 0; x < line.width; x += at_once) {
        hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, values + x), spread), d, out + x * line.zoom);
      }
    }
    out += line.width * line.zoom;
    fill(line.gap_value, out, line.gap);
    out += line.gap;
  }
}

void subtract_left(uint8_t* row, int64_t count, int64_t distance) {
  const hn::ScalableTag<uint8_t> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  // From the right, so that each byte is still unchanged when its neighbour reads it.
  for (; count - lanes >= distance; count -= lanes) {
    uint8_t* at = row + count - lanes;
    hn::StoreU(hn::Sub(hn::LoadU(d, at), hn::LoadU(d, at - distance)), d, at);
  }
  while (--count >= distance) row[count] -= row[count - distance];
}

// Scalar, but compiled for each target, for the sake of BMI2's shifts.
void encode_bytes(const uint8_t* bytes, int64_t count, const ByteCodes& codes, BitWriter& result) {
  BitWriter writer = result;
  const uint8_t* const end = bytes + count;
  const auto put_four = [&](const uint8_t* four) HWY_ATTR {
    const uint8_t a = four[0], b = four[1], c = four[2], d = four[3];
    const uint32_t front = codes.literal[a] | codes.literal[b] << codes.literal_bits[a];
    const uint64_t back = codes.literal[c] | codes.literal[d] << codes.literal_bits[c];
    const uint32_t front_bits = codes.literal_bits[a] + codes.literal_bits[b];
    writer.put(front | back << front_bits,
               front_bits + codes.literal_bits[c] + codes.literal_bits[d]);
  };
  while (end - bytes >= kZeroStretch) {
    const uint8_t* const start = bytes;
    while (end - bytes >= kZeroStretch && is_zero_stretch(bytes)) bytes += kZeroStretch;
    if (bytes != start) {
      result = writer;
      encode_zeros(bytes - start, codes, result);
      writer = result;
      continue;
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < kZeroStretch; i += 4) put_four(bytes + i);
    bytes += kZeroStretch;
  }
  for (; bytes < end; ++bytes) writer.put(codes.literal[*bytes], codes.literal_bits[*bytes]);
  result = writer;
}

}  // namespace
}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(draw_tile_line);
HWY_EXPORT(subtract_left);
HWY_EXPORT(encode_bytes);

void draw_tile_line(const TileLine& line, uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(draw_tile_line)(line, out);
}

void subtract_left(uint8_t* row, int64_t count, int64_t distance) {
  HWY_DYNAMIC_DISPATCH(subtract_left)(row, count, distance);
}

void encode_bytes(const uint8_t* bytes, int64_t count, const ByteCodes& codes, BitWriter& writer) {
  HWY_DYNAMIC_DISPATCH(encode_bytes)(bytes, count, codes, writer);
}

void encode_zeros(int64_t count, const ByteCodes& codes, BitWriter& result) {
  BitWriter writer = result;
  for (bool first = true; count > 0; first = false) {
    if (first || count < ByteCodes::kShortestRepeat) {
      writer.put(codes.literal[0], codes.literal_bits[0]);
      --count;
    } else {
      const int64_t length = std::min(count, ByteCodes::kLongestRepeat);
      writer.put(codes.repeat[length], codes.repeat_bits[length]);
      count -= length;
    }
  }
  result = writer;
}

}  // namespace cnnscope::kernels
#endif
