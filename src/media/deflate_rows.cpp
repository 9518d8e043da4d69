#include "media/deflate_rows.h"

#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/scanlines.h"

namespace cnnscope {
namespace {

using kernels::ByteCodes;

constexpr uint8_t kSubFilter = 1;
constexpr uint8_t kUpFilter = 2;
constexpr int kEndOfBlock = 256;
constexpr int kLongestRepeatSymbol = 285;
constexpr int kSymbols = 286;
constexpr uint64_t kAdlerModulus = 65521;

using PerSymbol = std::array<uint64_t, kSymbols>;

/// Estimates each symbol's frequency from some 4,000 bytes.
PerSymbol count_symbols(std::span<uint8_t* const> rows, int64_t row_bytes) {
  constexpr int64_t kSampledStretches = 128;
  const int64_t stretch = std::min(row_bytes, kernels::kZeroStretch);
  const int64_t in_row = row_bytes / stretch;
  const int64_t repeated = std::count(rows.begin(), rows.end(), nullptr);
  const int64_t step = ((std::ssize(rows) - repeated) * in_row / kSampledStretches) | 1;
  PerSymbol counts{};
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
  return counts;
}

/// Each symbol's depth in the Huffman tree. Leaves in order of their counts, and joins in the order
/// that they are made, are two sorted queues, so the lightest node is at the front of one of them.
PerSymbol huffman_lengths(const PerSymbol& counts) {
  constexpr int kNodes = 2 * kSymbols - 1;
  constexpr int kSymbolBits = 9;
  PerSymbol leaves;
  for (int i = 0; i < kSymbols; ++i) leaves[i] = counts[i] << kSymbolBits | i;
  std::ranges::sort(leaves);
  std::array<uint64_t, kNodes> weight{};
  std::array<int, kNodes> parent{};
  for (int i = 0; i < kSymbols; ++i) weight[i] = leaves[i] >> kSymbolBits;
  for (int node = kSymbols, leaf = 0, join = kSymbols; node < kNodes; ++node) {
    for (int side = 0; side < 2; ++side) {
      const bool take_leaf = leaf < kSymbols && (join == node || weight[leaf] <= weight[join]);
      const int child = take_leaf ? leaf++ : join++;
      parent[child] = node;
      weight[node] += weight[child];
    }
  }
  std::array<int, kNodes> depth{};
  for (int node = kNodes - 2; node >= 0; --node) depth[node] = depth[parent[node]] + 1;
  PerSymbol lengths;
  for (int i = 0; i < kSymbols; ++i) lengths[leaves[i] % (1 << kSymbolBits)] = depth[i];
  return lengths;
}

/// A code for every symbol, since the counts come from a sample.
PerSymbol code_lengths(PerSymbol counts) {
  // Raising the rare symbols' counts shortens the longest codes.
  for (uint64_t least = std::reduce(counts.begin(), counts.end()) / 8192 + 1;; least *= 2) {
    for (uint64_t& count : counts) count = std::max(count, least);
    const PerSymbol lengths = huffman_lengths(counts);
    if (std::ranges::max(lengths) <= ByteCodes::kLongestLiteral) return lengths;
  }
}

/// Deflate writes a code from its most significant bit, and everything else from the least.
uint64_t reversed_bits(uint64_t code, uint64_t length) {
  uint64_t reversed = 0;
  for (; length > 0; --length, code >>= 1) reversed = reversed << 1 | (code & 1);
  return reversed;
}

/// RFC 1951, 3.2.2: codes count up, in order of length and then of symbol.
PerSymbol canonical_codes(const PerSymbol& lengths) {
  std::array<uint64_t, ByteCodes::kLongestLiteral + 2> next{};
  for (const uint64_t length : lengths) ++next[length + 1];
  for (size_t length = 1; length < next.size(); ++length) {
    next[length] = (next[length - 1] + next[length]) * 2;
  }
  PerSymbol codes;
  for (int i = 0; i < kSymbols; ++i) codes[i] = reversed_bits(next[lengths[i]]++, lengths[i]);
  return codes;
}

/// RFC 1951, 3.2.5. A repeat is its length's symbol and extra bits, then a zero bit for distance 1.
ByteCodes byte_codes(const PerSymbol& codes, const PerSymbol& lengths) {
  ByteCodes result{};
  std::copy_n(codes.begin(), 256, result.literal);
  std::copy_n(lengths.begin(), 256, result.literal_bits);
  int64_t repeat = ByteCodes::kShortestRepeat;
  for (int symbol = kEndOfBlock + 1; symbol < kLongestRepeatSymbol; ++symbol) {
    const int extra_bits = std::max((symbol - kEndOfBlock - 1) / 4 - 1, 0);
    for (uint64_t extra = 0; extra >> extra_bits == 0; ++extra, ++repeat) {
      result.repeat[repeat] = codes[symbol] | extra << lengths[symbol];
      result.repeat_bits[repeat] = lengths[symbol] + extra_bits + 1;
    }
  }
  result.repeat[ByteCodes::kLongestRepeat] = codes[kLongestRepeatSymbol];
  result.repeat_bits[ByteCodes::kLongestRepeat] = lengths[kLongestRepeatSymbol] + 1;
  return result;
}

/// RFC 1951, 3.2.7, with every code length in four bits.
void put_block_header(const PerSymbol& lengths, kernels::BitWriter& writer) {
  constexpr int kDistances = 2;  // the fewest that make a complete code
  writer.put(0b100, 3);          // dynamic codes, and not the last block
  writer.put(kSymbols - 257, 5);
  writer.put(kDistances - 1, 5);
  writer.put(19 - 4, 4);
  // The first three of the 19 stand for runs of lengths, and go unused.
  for (int i = 0; i < 19; ++i) writer.put(i < 3 ? 0 : 4, 3);
  for (const uint64_t length : lengths) writer.put(reversed_bits(length, 4), 4);
  for (int i = 0; i < kDistances; ++i) writer.put(reversed_bits(1, 4), 4);
}

/// Adds to a checksum one byte followed by `zeros` zeros.
uint32_t adler_after(uint32_t adler, uint8_t byte, int64_t zeros) {
  const uint64_t sum = ((adler & 0xffff) + byte) % kAdlerModulus;
  return ((adler >> 16) + sum * (zeros + 1)) % kAdlerModulus << 16 | sum;
}

}  // namespace

int64_t deflated_rows_bound(int64_t row_bytes, int64_t fresh, int64_t repeated) {
  constexpr int64_t kHeaderAndEndBytes = 192;
  constexpr int64_t kRepeatBytes = 5;
  return kHeaderAndEndBytes + fresh * 2 * (row_bytes + 1) +
         repeated * kRepeatBytes * (row_bytes / ByteCodes::kLongestRepeat + 3);
}

DeflatedRows deflate_rows(std::span<uint8_t* const> rows, int64_t row_bytes, int64_t pixel_bytes,
                          uint8_t* out) {
  for (uint8_t* row : rows) {
    if (row) kernels::subtract_left(row, row_bytes, pixel_bytes);
  }
  const PerSymbol lengths = code_lengths(count_symbols(rows, row_bytes));
  const PerSymbol symbol_codes = canonical_codes(lengths);
  const ByteCodes codes = byte_codes(symbol_codes, lengths);

  kernels::BitWriter writer{out};
  put_block_header(lengths, writer);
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
  writer.put(symbol_codes[kEndOfBlock], lengths[kEndOfBlock]);
  // An empty stored block brings the stream to a whole byte.
  writer.put(0, 3);
  writer.put(0, (8 - writer.pending_count) % 8);
  writer.put(0xffff0000, 32);
  return {writer.out - out, adler};
}

}  // namespace cnnscope
