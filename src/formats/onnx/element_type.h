#pragma once

#include <cstdint>

namespace cnnscope::onnx {

/// TensorProto.DataType. Those not named here (strings, complex numbers, floats of 8 bits or
/// fewer) cannot be read.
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

}  // namespace cnnscope::onnx
