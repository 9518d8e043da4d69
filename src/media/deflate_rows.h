#pragma once

#include <cstdint>
#include <span>

namespace cnnscope {

/// PNG scanlines as a piece of a deflate stream, which any other piece may follow.
struct DeflatedRows {
  int64_t bytes = 0;
  /// Of the filtered scanlines.
  uint32_t adler = 1;
};

/// The most that deflate_rows writes, for `fresh` rows and `repeated` null ones.
int64_t deflated_rows_bound(int64_t row_bytes, int64_t fresh, int64_t repeated);

/// Filters `rows` in place and compresses them. A null row repeats the row above it.
///
/// Differences from the left neighbour are Huffman-coded, with repeats only for runs of zeros.
/// Feature maps hold few other matches, and on enlarged ones a general compressor spends most of
/// its time finding short ones. A repeated row is written without being looked at.
DeflatedRows deflate_rows(std::span<uint8_t* const> rows, int64_t row_bytes, int64_t pixel_bytes,
                          uint8_t* out);

}  // namespace cnnscope
