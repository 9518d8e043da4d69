#include "formats/onnx/stored_tensor.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "core/input_limits.h"
#include "core/mistaken_file.h"
#include "core/shape.h"
#include "formats/protobuf.h"

namespace cnnscope::onnx {
namespace {

/// Where a tensor's values are: a run of bytes, or else the typed fields of its message.
struct Payload {
  ElementType type = ElementType::undefined;
  int64_t count = 0;
  std::optional<std::string_view> raw;
  std::string_view message;
  std::shared_ptr<const MappedFile> file;

  /// The typed fields' values, laid out as raw data would be.
  std::string gathered() const {
    std::string bytes;
    const auto append = [&](auto bits) {
      const size_t width = std::clamp<size_t>(traits_of(type).bits / 8, 1, sizeof bits);
      bytes.append(reinterpret_cast<const char*>(&bits), width);
    };
    for (Fields fields(message); fields.next();) {
      switch (fields.tag_and_type()) {
        case bytes_field(4):
        case bytes_field(10):
          bytes += fields.get_text();
          break;
        case fixed32_field(4):
          append(fields.get_fixed32());
          break;
        case fixed64_field(10):
          append(fields.get_fixed64());
          break;
        case varint_field(5):
        case bytes_field(5):
        case varint_field(7):
        case bytes_field(7):
        case varint_field(11):
        case bytes_field(11):
          fields.get_integers(append);
          break;
        default:
          fields.skip();
      }
    }
    check_stored_size(type, count, bytes.size());
    return bytes;
  }

  template <class Number>
  void read(std::span<Number> out) const {
    if (raw) return decode_elements(type, raw->data(), out);
    decode_elements(type, reading_protobuf("the ONNX file", [this] { return gathered(); }).data(),
                    out);
  }
};

struct ExternalData {
  std::string_view location;
  std::optional<size_t> offset;
  std::optional<size_t> length;

  void set(std::string_view key, std::string_view text) {
    if (key == "location") location = text;
    if (key != "offset" && key != "length") return;
    size_t& number = (key == "offset" ? offset : length).emplace();
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end()) {
      fail("external data has '{}' for its {}. Export the model again", text, key);
    }
  }

  std::string_view part_of(std::string_view file, size_t needed) const {
    const size_t begin = offset.value_or(0);
    const size_t size = length.value_or(needed);
    if (begin > file.size() || size > file.size() - begin) {
      within(location, [&] { refuse_mistaken_file(file); });
      fail("its weights file '{}' is cut short. Export or download it again", location);
    }
    return file.substr(begin, size);
  }
};

}  // namespace

std::shared_ptr<const Integers> kept_if_wide(Integers values) {
  const auto wide = [](int64_t value) { return value >= kExactInFloat || value <= -kExactInFloat; };
  if (std::ranges::none_of(values, wide)) return nullptr;
  return std::make_shared<const Integers>(std::move(values));
}

std::pair<std::string_view, std::string_view> read_entry(std::string_view message) {
  return {field_of(message, 1).value_or(""), field_of(message, 2).value_or("")};
}

const std::shared_ptr<const MappedFile>& TensorReader::external_file(std::string_view location) {
  auto& file = external_files_[location];
  if (file) return file;
  const std::filesystem::path path = file_beside(model_, location);
  if (path.empty()) {
    fail("its weights are in '{}', which is missing. Put that file beside the model", location);
  }
  file = within(location, [&] { return MappedFile::snapshot(path); });
  files_.push_back(path);
  return file;
}

StoredTensor TensorReader::read(std::string_view message) {
  StoredTensor tensor;
  Shape shape;
  Payload payload{.message = message, .file = file_};
  ExternalData external;
  bool is_external = false;
  std::string_view packed_floats;
  for (Fields fields(message); fields.next();) {
    switch (fields.tag_and_type()) {
      case varint_field(1):
      case bytes_field(1):
        fields.get_integers([&](int64_t extent) {
          shape.push_back(extent);
          if (rank_of(shape) > limits::kRank)
            fail("a tensor is past the limit of {} axes", limits::kRank);
        });
        break;
      case varint_field(2):
        tensor.type = static_cast<ElementType>(fields.get_int32());
        break;
      case bytes_field(4):
        packed_floats = fields.get_text();
        break;
      case bytes_field(8):
        tensor.name = fields.get_text();
        break;
      case bytes_field(9):
        payload.raw = fields.get_text();
        break;
      case bytes_field(13): {
        const auto [key, text] = read_entry(fields.get_text());
        external.set(key, text);
        break;
      }
      case varint_field(14):
        is_external = fields.get_enum() == 1;
        break;
      default:
        fields.skip();
    }
  }
  const ElementTraits traits = traits_of(tensor.type);
  if (traits.bits == 0) return tensor;
  payload.type = tensor.type;
  payload.count = element_count(shape);
  const size_t size = stored_size(tensor.type, payload.count);
  if (size == 0) {
    tensor.values = Constant::of(Tensor(shape));
    return tensor;
  }
  if (is_external) {
    payload.file = external_file(external.location);
    payload.raw = external.part_of(payload.file->text(), size);
  } else if (!payload.raw && packed_floats.size() == size) {
    payload.raw = packed_floats;
  }
  // No field takes less than a byte for a value, so the shape cannot ask for memory unbacked.
  if (!payload.raw && size > message.size() * sizeof(int64_t)) {
    check_stored_size(tensor.type, payload.count, 0);
  }
  tensor.values = payload.raw ? stored_constant(tensor.type, shape, *payload.raw, payload.file)
                              : Constant::lazy(shape, [payload] {
                                  Tensor values({payload.count});
                                  payload.read(values.values());
                                  return values;
                                });
  if (traits.integer && traits.bits >= 32 && payload.count <= kShapeLikeValues) {
    Integers exact(payload.count);
    payload.read(std::span(exact));
    tensor.wide = kept_if_wide(std::move(exact));
  }
  return tensor;
}

}  // namespace cnnscope::onnx
