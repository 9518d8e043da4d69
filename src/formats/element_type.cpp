#include "formats/element_type.h"

#include <bit>
#include <cstring>
#include <functional>
#include <utility>

#include "core/error.h"
#include "core/float16.h"
#include "core/shape.h"

namespace cnnscope {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Number>
void decode_as(ElementType type, const char* bytes, std::span<Number> out) {
  const auto convert = [&]<class Stored>(Stored element, auto to_number) {
    for (size_t i = 0; i < out.size(); ++i) {
      std::memcpy(&element, bytes + i * sizeof element, sizeof element);
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 here is a number, not a character.
      out[i] = static_cast<Number>(to_number(element));
    }
  };
  const std::identity same;
  using enum ElementType;
  if (type == float32) return convert(float{}, same);
  if (type == float64) return convert(double{}, same);
  if (type == float16) return convert(uint16_t{}, from_float16);
  if (type == bfloat16) return convert(uint16_t{}, from_bfloat16);
  const ElementTraits traits = traits_of(type);
  const auto convert_integers = [&]<class Signed>(Signed element) {
    traits.is_signed ? convert(element, same) : convert(std::make_unsigned_t<Signed>{}, same);
  };
  if (traits.bits == 8) return convert_integers(int8_t{});
  if (traits.bits == 16) return convert_integers(int16_t{});
  if (traits.bits == 32) return convert_integers(int32_t{});
  if (traits.bits == 64) return convert_integers(int64_t{});
  const int range = 1 << traits.bits;
  for (size_t i = 0; i < out.size(); ++i) {
    const size_t bit = i * traits.bits;
    const int code = static_cast<uint8_t>(bytes[bit / 8]) >> (bit % 8) & (range - 1);
    out[i] = static_cast<Number>(code > traits.highest() ? code - range : code);
  }
}

}  // namespace

int64_t stored_size(ElementType type, int64_t count) {
  return ceil_div(count * traits_of(type).bits, 8);
}

void decode_elements(ElementType type, const char* bytes, std::span<float> out) {
  decode_as(type, bytes, out);
}

void decode_elements(ElementType type, const char* bytes, std::span<int64_t> out) {
  decode_as(type, bytes, out);
}

ConstantPtr stored_constant(ElementType type, const Shape& shape, std::string_view bytes,
                            std::shared_ptr<const void> owner) {
  check_stored_size(type, element_count(shape), bytes.size());
  if (bytes.empty()) return Constant::of(Tensor(shape));
  if (type == ElementType::float32) {
    return Constant::mapped(shape, reinterpret_cast<const std::byte*>(bytes.data()),
                            std::move(owner));
  }
  return Constant::lazy(shape, [type, shape, bytes, owner = std::move(owner)] {
    Tensor values(shape);
    decode_elements(type, bytes.data(), values.values());
    return values;
  });
}

void check_stored_size(ElementType type, int64_t count, size_t bytes) {
  if (std::cmp_not_equal(bytes, stored_size(type, count))) {
    fail("a tensor holds {} bytes where its shape needs {}. Export the model again", bytes,
         stored_size(type, count));
  }
}

}  // namespace cnnscope
