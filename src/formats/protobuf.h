#pragma once

#include <cstdint>
#include <optional>
#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "core/error.h"

namespace cnnscope {

// A field's number with its wire type, as case labels. A field of another wire type is passed over
// like an unknown one, as protobuf itself does.
constexpr uint32_t varint_field(uint32_t number) { return number << 3U; }
constexpr uint32_t fixed64_field(uint32_t number) { return number << 3U | 1U; }
constexpr uint32_t bytes_field(uint32_t number) { return number << 3U | 2U; }
constexpr uint32_t fixed32_field(uint32_t number) { return number << 3U | 5U; }

/// The fields of one message.
class Fields : public protozero::pbf_reader {
 public:
  explicit Fields(std::string_view message) : pbf_reader(message.data(), message.size()) {}

  std::string_view get_text() {
    const protozero::data_view view = get_view();
    return {view.data(), view.size()};
  }

  /// Calls `take` with each value of a repeated integer field, which may or may not be packed.
  template <class Take>
  void get_integers(Take&& take) {
    if (wire_type() == protozero::pbf_wire_type::varint) return take(get_int64());
    for (const int64_t value : get_packed_int64()) take(value);
  }
};

/// The first length-delimited field of that number.
inline std::optional<std::string_view> field_of(std::string_view message, uint32_t number) {
  Fields fields(message);
  if (!fields.next(number, protozero::pbf_wire_type::length_delimited)) return {};
  return fields.get_text();
}

inline int64_t integer_of(std::string_view message, uint32_t number) {
  Fields fields(message);
  return fields.next(number, protozero::pbf_wire_type::varint) ? fields.get_int64() : 0;
}

/// Calls `take` with each length-delimited field of that number.
template <class Take>
void for_each_field(std::string_view message, uint32_t number, Take&& take) {
  for (Fields fields(message); fields.next(number, protozero::pbf_wire_type::length_delimited);) {
    take(fields.get_text());
  }
}

/// Runs `read`, and turns protozero's exceptions into ours. `what` names the file.
template <class Read>
auto reading_protobuf(std::string_view what, Read&& read) {
  try {
    return read();
  } catch (const protozero::exception&) {
    fail("{} is damaged or cut short. Export or download it again", what);
  }
}

}  // namespace cnnscope
