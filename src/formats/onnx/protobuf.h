#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "core/error.h"

namespace cnnscope::onnx {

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

/// Runs `read`, and turns protozero's exceptions into ours.
template <class Read>
auto reading_protobuf(Read&& read) {
  try {
    return read();
  } catch (const protozero::exception&) {
    fail("the ONNX file is damaged or cut short. Export or download it again");
  }
}

}  // namespace cnnscope::onnx
