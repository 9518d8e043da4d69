#pragma once

#include <bit>
#include <cstdint>

namespace cnnscope {

/// The value of an IEEE half-precision number's bits.
inline float from_float16(uint16_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16U;
  const uint32_t exponent = bits >> 10U & 0x1FU;
  const uint32_t fraction = bits & 0x3FFU;
  if (exponent == 0) return static_cast<float>(fraction) * (sign ? -0x1p-24F : 0x1p-24F);
  const uint32_t rebiased = exponent == 0x1F ? 0xFF : exponent + (127 - 15);
  return std::bit_cast<float>(sign | rebiased << 23U | fraction << 13U);
}

inline float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16U); }

}  // namespace cnnscope
