#include "kernels/levels.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/levels.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cnnscope::kernels::HWY_NAMESPACE {
namespace {

static_assert(kColumnStep % kLanes == 0);

void sum_columns(const float* values, int64_t rows, int64_t columns, const ColumnSums& out) {
  // Enough rows to hide the traffic of the sums, and few enough for the prefetcher to follow.
  constexpr int64_t kRowsAtOnce = 8;
  const Floats d;
  for (int64_t top = 0; top < rows; top += kRowsAtOnce) {
    const int64_t bottom = std::min(rows, top + kRowsAtOnce);
    for (int64_t column = 0; column < columns; column += kLanes) {
      const auto first = hn::LoadU(d, values + column);
      auto lowest = top > 0 ? hn::LoadU(d, out.lowest + column) : first;
      auto highest = top > 0 ? hn::LoadU(d, out.highest + column) : first;
      auto sum = top > 0 ? hn::LoadU(d, out.sum + column) : hn::Zero(d);
      auto squares = top > 0 ? hn::LoadU(d, out.squares + column) : hn::Zero(d);
      for (int64_t row = top; row < bottom; ++row) {
        const auto value = hn::LoadU(d, values + row * columns + column);
        const auto difference = hn::Sub(value, first);
        lowest = hn::Min(lowest, value);
        highest = hn::Max(highest, value);
        sum = hn::Add(sum, difference);
        squares = hn::MulAdd(difference, difference, squares);
      }
      hn::StoreU(lowest, d, out.lowest + column);
      hn::StoreU(highest, d, out.highest + column);
      hn::StoreU(sum, d, out.sum + column);
      hn::StoreU(squares, d, out.squares + column);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
constexpr int64_t kGroup = 16;

/// Sixteen positions of one vector of channels, of which the first `count` are kept.
HWY_INLINE void quantise_group(const float* values, int64_t channels, const LevelMap& map,
                               int64_t channel, int64_t count, uint8_t* planes, int64_t stride) {
  const Floats d;
  const hn::RebindToSigned<Floats> words;
  const hn::Repartition<int64_t, Floats> pairs;
  const auto centre = hn::LoadU(d, map.centre + channel);
  const auto gain = hn::LoadU(d, map.gain + channel);
  const auto middle = hn::Set(d, map.middle);
  const auto lowest = hn::Set(d, map.lowest);
  const auto highest = hn::Set(d, map.highest);
  const auto level = [&](int position) HWY_ATTR {
    const auto value = hn::LoadU(d, values + position * channels + channel);
    const auto exact = hn::Add(hn::Mul(hn::Sub(value, centre), gain), middle);
    return hn::ConvertTo(words,
                         hn::Min(hn::IfThenElse(hn::Gt(exact, lowest), exact, lowest), highest));
  };
  // Packing four positions into each lane leaves only a 4 by 4 transposition to do by shuffles.
  const auto four = [&](int first) HWY_ATTR {
    return hn::Or(hn::Or(level(first), hn::ShiftLeft<8>(level(first + 1))),
                  hn::Or(hn::ShiftLeft<16>(level(first + 2)), hn::ShiftLeft<24>(level(first + 3))));
  };
  const auto a = four(0), b = four(4), c = four(8), e = four(12);
  const auto ab_low = hn::BitCast(pairs, hn::InterleaveLower(words, a, b));
  const auto ab_high = hn::BitCast(pairs, hn::InterleaveUpper(words, a, b));
  const auto ce_low = hn::BitCast(pairs, hn::InterleaveLower(words, c, e));
  const auto ce_high = hn::BitCast(pairs, hn::InterleaveUpper(words, c, e));
  // Block j of row i holds channel 4 j + i.
  alignas(64) int64_t rows[4][kColumnStep / 2];
  hn::Store(hn::InterleaveLower(pairs, ab_low, ce_low), pairs, rows[0]);
  hn::Store(hn::InterleaveUpper(pairs, ab_low, ce_low), pairs, rows[1]);
  hn::Store(hn::InterleaveLower(pairs, ab_high, ce_high), pairs, rows[2]);
  hn::Store(hn::InterleaveUpper(pairs, ab_high, ce_high), pairs, rows[3]);
  CNNSCOPE_UNROLL
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) std::memcpy(planes + (channel + i) * stride, &rows[i % 4][i / 4 * 2], kGroup);
  }
}

/// Returns how many positions it did.
int64_t quantise_groups(const float* values, int64_t positions, int64_t channels,
                        const LevelMap& map, uint8_t* planes, int64_t stride) {
  // The last vector of channels runs on into later positions, which must exist.
  const int64_t overrun = (kLanes - channels % kLanes) % kLanes;
  const int64_t safe = positions - (overrun + channels - 1) / channels;
  if (safe < kGroup) return 0;
  for (int64_t next = 0; next < safe; next += kGroup) {
    const int64_t first = std::min(next, safe - kGroup);
    // The hardware does not follow sixteen streams, so the next group is fetched in order.
    const float* ahead = values + std::min(first + kGroup, safe - kGroup) * channels;
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      for (int64_t line = 0; line < kLanes && channel + line < channels; ++line) {
        __builtin_prefetch(ahead + (channel + line) * kGroup, 0, 2);
      }
      quantise_group(values + first * channels, channels, map, channel, channels - channel,
                     planes + first, stride);
    }
  }
  return safe;
}
#endif

void quantise_to_planes(const float* values, int64_t positions, int64_t channels,
                        const LevelMap& map, uint8_t* planes, int64_t stride) {
  int64_t position = 0;
#if HWY_TARGET != HWY_SCALAR
  position = quantise_groups(values, positions, channels, map, planes, stride);
#endif
  for (; position < positions; ++position) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      planes[channel * stride + position] = map(values[position * channels + channel], channel);
    }
  }
}

}  // namespace
}  // namespace cnnscope::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cnnscope::kernels {

HWY_EXPORT(sum_columns);
HWY_EXPORT(quantise_to_planes);

void sum_columns(const float* values, int64_t rows, int64_t columns, const ColumnSums& out) {
  HWY_DYNAMIC_DISPATCH(sum_columns)(values, rows, columns, out);
}

void quantise_to_planes(const float* values, int64_t positions, int64_t channels,
                        const LevelMap& map, uint8_t* planes, int64_t plane_stride) {
  HWY_DYNAMIC_DISPATCH(quantise_to_planes)(values, positions, channels, map, planes, plane_stride);
}

}  // namespace cnnscope::kernels
#endif
