#pragma once

#include <cstdint>
#include <cstring>

// Loops over one row of a picture's bytes, on its way into a PNG.
namespace cnnscope::kernels {

/// How far past its end a row may be read or written, where a function says so.
inline constexpr int64_t kRowSlack = 32;

/// One row of pixels through tiles that stand side by side.
struct TileLine {
  const uint8_t* first;
  int64_t tile_stride;
  int64_t tiles;
  int64_t width;
  /// Each value is drawn this many times, and each tile is followed by `gap` times `gap_value`.
  int64_t zoom;
  int64_t gap;
  uint8_t gap_value;
};

/// Writes tiles * (width * zoom + gap) bytes. Needs kRowSlack after each tile's row and after
/// `out`.
void draw_tile_line(const TileLine& line, uint8_t* out);

/// PNG's Sub filter, in place: row[i] -= row[i - distance], for i from `distance` on.
void subtract_left(uint8_t* row, int64_t count, int64_t distance);

/// Appends bits from the least significant up. Writes up to 8 bytes past `out`.
struct BitWriter {
  uint8_t* out;
  uint64_t pending = 0;
  uint64_t pending_count = 0;

  /// `count` is at most 56.
  void put(uint64_t bits, uint64_t count) {
    pending |= bits << pending_count;
    pending_count += count;
    std::memcpy(out, &pending, sizeof pending);
    out += pending_count / 8;
    pending >>= pending_count & 56;
    pending_count %= 8;
  }
};

/// A deflate block's codes, for literals and for repeats of the last byte.
struct ByteCodes {
  /// Four literals then fit one BitWriter::put.
  static constexpr int kLongestLiteral = 14;
  static constexpr int64_t kShortestRepeat = 3;
  static constexpr int64_t kLongestRepeat = 258;

  uint32_t literal[256];
  uint8_t literal_bits[256];
  /// By the repeat's length, with its distance.
  uint64_t repeat[kLongestRepeat + 1];
  uint8_t repeat_bits[kLongestRepeat + 1];
};

/// encode_bytes writes each aligned stretch of this many zeros as a repeat.
inline constexpr int64_t kZeroStretch = 32;

inline bool is_zero_stretch(const uint8_t* bytes) {
  uint64_t words[kZeroStretch / 8];
  std::memcpy(words, bytes, sizeof words);
  return (words[0] | words[1] | words[2] | words[3]) == 0;
}

void encode_bytes(const uint8_t* bytes, int64_t count, const ByteCodes& codes, BitWriter& writer);
void encode_zeros(int64_t count, const ByteCodes& codes, BitWriter& writer);

}  // namespace cnnscope::kernels
