#include "media/deflate_rows.h"

#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <numeric>

#include "kernels/scanlines.h"

namespace cnnscope {
namespace {

using kernels::ByteCodes;

constexpr uint8_t kSubFilter = 1;
constexpr uint8_t kUpFilter = 2;
constexpr int kEndOfBlock = 256;
constexpr int kLongestRepeatSymbol = 285;
constexpr uint64_t kAdlerModulus = 65521;

/// Estimates each symbol's frequency from some 4,000 bytes.
void count_symbols(std::span<uint8_t* const> rows, int64_t row_bytes, uint64_t* counts) {
  constexpr int64_t kSampledStretches = 128;
  const int64_t stretch = std::min(row_bytes, kernels::kZeroStretch);
  const int64_t in_row = row_bytes / stretch;
  const int64_t repeated = std::count(rows.begin(), rows.end(), nullptr);
  const int64_t step = ((std::ssize(rows) - repeated) * in_row / kSampledStretches) | 1;
  int64_t next = 0;
  for (const uint8_t* row : rows) {
    if (!row) continue;
    for (; next < in_row; next += step) {
      const uint8_t* bytes = row + next * stretch;
      if (stretch == kernels::kZeroStretch && kernels::is_zero_stretch(bytes)) continue;
      for (int64_t i = 0; i < stretch; ++i) counts[bytes[i]] += step;
    }
    next -= in_row;
  }
  counts[kSubFilter] += rows.size() - repeated;
  counts[kUpFilter] += repeated;
  counts[0] += repeated;
  counts[kLongestRepeatSymbol] += repeated * (row_bytes / ByteCodes::kLongestRepeat);
}

/// A code for every symbol, since the counts come from a sample.
void build_tables(isal_huff_histogram& histogram, isal_hufftables& tables) {
  const std::span<uint64_t> counts(histogram.lit_len_histogram);
  histogram.dist_histogram[0] = uint64_t{1} << 20;
  // Raising the rare symbols' counts shortens the longest codes.
  uint64_t least = std::accumulate(counts.begin(), counts.end(), uint64_t{0}) / 8192 + 1;
  do {
    for (uint64_t& count : counts) count = std::max(count, least);
    isal_create_hufftables(&tables, &histogram);
    least *= 2;
  } while (*std::max_element(tables.lit_table_sizes, tables.lit_table_sizes + 256) >
           ByteCodes::kLongestLiteral);
}

ByteCodes byte_codes(const isal_hufftables& tables) {
  ByteCodes codes{};
  std::copy_n(tables.lit_table, 256, codes.literal);
  std::copy_n(tables.lit_table_sizes, 256, codes.literal_bits);
  // ISA-L keeps a code above five bits that give its length.
  const uint64_t distance = tables.dist_table[0];
  for (int64_t length = ByteCodes::kShortestRepeat; length <= ByteCodes::kLongestRepeat; ++length) {
    const uint32_t entry = tables.len_table[length - ByteCodes::kShortestRepeat];
    codes.repeat[length] = entry >> 5 | distance >> 5 << (entry & 31);
    codes.repeat_bits[length] = (entry & 31) + (distance & 31);
  }
  return codes;
}

/// Adds to a checksum one byte followed by `zeros` zeros.
uint32_t adler_after(uint32_t adler, uint8_t byte, int64_t zeros) {
  const uint64_t sum = ((adler & 0xffff) + byte) % kAdlerModulus;
  return ((adler >> 16) + sum * (zeros + 1)) % kAdlerModulus << 16 | sum;
}

}  // namespace

int64_t deflated_rows_bound(int64_t row_bytes, int64_t fresh, int64_t repeated) {
  constexpr int64_t kRepeatBytes = 5;
  return ISAL_DEF_MAX_HDR_SIZE + 32 + fresh * 2 * (row_bytes + 1) +
         repeated * kRepeatBytes * (row_bytes / ByteCodes::kLongestRepeat + 3);
}

DeflatedRows deflate_rows(std::span<uint8_t* const> rows, int64_t row_bytes, int64_t pixel_bytes,
                          uint8_t* out) {
  for (uint8_t* row : rows) {
    if (row) kernels::subtract_left(row, row_bytes, pixel_bytes);
  }
  isal_huff_histogram histogram{};
  isal_hufftables tables;
  count_symbols(rows, row_bytes, histogram.lit_len_histogram);
  build_tables(histogram, tables);
  const ByteCodes codes = byte_codes(tables);

  kernels::BitWriter writer{std::copy_n(tables.deflate_hdr, tables.deflate_hdr_count, out)};
  out[0] &= 0xfe;  // not the last block
  const uint32_t spare_bits = tables.deflate_hdr_extra_bits;
  writer.put(tables.deflate_hdr[tables.deflate_hdr_count] & ((1U << spare_bits) - 1), spare_bits);
  uint32_t adler = 1;
  for (const uint8_t* row : rows) {
    const uint8_t filter = row ? kSubFilter : kUpFilter;
    writer.put(codes.literal[filter], codes.literal_bits[filter]);
    adler = adler_after(adler, filter, row ? 0 : row_bytes);
    if (row) {
      adler = isal_adler32(adler, row, row_bytes);
      kernels::encode_bytes(row, row_bytes, codes, writer);
    } else {
      kernels::encode_zeros(row_bytes, codes, writer);
    }
  }
  writer.put(tables.lit_table[kEndOfBlock], tables.lit_table_sizes[kEndOfBlock]);
  // An empty stored block brings the stream to a whole byte.
  writer.put(0, 3);
  writer.put(0, (8 - writer.pending_count) % 8);
  writer.put(0xffff0000, 32);
  return {writer.out - out, adler};
}

}  // namespace cnnscope
