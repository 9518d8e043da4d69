#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "core/constant.h"

namespace cnnscope {

/// The types that files store numbers in, numbered as ONNX does. Those not named here (strings,
/// complex numbers, floats of 8 bits or fewer) cannot be read.
enum class ElementType : int32_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  uint4 = 21,
  int4 = 22,
  uint2 = 25,
  int2 = 26,
};

struct ElementTraits {
  /// 0 for a type that cannot be read.
  int bits = 0;
  bool integer = false;
  bool is_signed = false;

  /// The range of an integer type of at most 32 bits.
  int64_t lowest() const { return is_signed ? -(int64_t{1} << (bits - 1)) : 0; }
  int64_t highest() const { return lowest() + (int64_t{1} << bits) - 1; }
};

constexpr ElementTraits traits_of(ElementType type) {
  using enum ElementType;
  switch (type) {
    case float16:
    case bfloat16:
      return {16, false, true};
    case float32:
      return {32, false, true};
    case float64:
      return {64, false, true};
    case int2:
    case uint2:
      return {2, true, type == int2};
    case int4:
    case uint4:
      return {4, true, type == int4};
    case boolean:
    case int8:
    case uint8:
      return {8, true, type == int8};
    case int16:
    case uint16:
      return {16, true, type == int16};
    case int32:
    case uint32:
      return {32, true, type == int32};
    case int64:
    case uint64:
      return {64, true, type == int64};
    default:
      return {};
  }
}

/// float32 tells apart the whole numbers below this magnitude.
inline constexpr int64_t kExactInFloat = int64_t{1} << 24;

/// The bytes that `count` elements take, with those of under 8 bits packed low bits first.
int64_t stored_size(ElementType type, int64_t count);
/// Fills `out` from little-endian elements, which need no alignment.
void decode_elements(ElementType type, const char* bytes, std::span<float> out);
void decode_elements(ElementType type, const char* bytes, std::span<int64_t> out);
/// Row-major elements that `owner` keeps alive: used where they lie if they are float32, and else
/// decoded when first read. Throws unless `bytes` are exactly as many as the shape needs.
ConstantPtr stored_constant(ElementType type, const Shape& shape, std::string_view bytes,
                            std::shared_ptr<const void> owner);
/// That check alone.
void check_stored_size(ElementType type, int64_t count, size_t bytes);

}  // namespace cnnscope
