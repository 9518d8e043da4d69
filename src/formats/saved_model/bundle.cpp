// The index is a table in LevelDB's format: blocks of sorted keys with their values, a block that
// lists those, and a footer that points to the list.
#include "formats/saved_model/bundle.h"

#include <isa-l/crc.h>
#include <protozero/varint.hpp>

#include <algorithm>
#include <bit>

#include "core/file_watch.h"
#include "core/input_limits.h"
#include "formats/element_type.h"
#include "formats/protobuf.h"

namespace cnnscope::saved_model {
namespace {

[[noreturn]] void fail_as_damaged() {
  fail("its variables are damaged or cut short. Save or download the whole folder again");
}

std::string_view part_of(std::string_view bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) fail_as_damaged();
  return bytes.substr(offset, size);
}

// These two remove what they read.

uint64_t take_varint(std::string_view& bytes) {
  const char* next = bytes.data();
  const uint64_t value = protozero::decode_varint(&next, bytes.data() + bytes.size());
  bytes.remove_prefix(next - bytes.data());
  return value;
}

std::string_view take_bytes(std::string_view& bytes, uint64_t count) {
  const std::string_view taken = part_of(bytes, 0, count);
  bytes.remove_prefix(count);
  return taken;
}

/// LevelDB's checksum: CRC-32C, rotated and with a constant added.
void check_sum(std::string_view bytes, uint32_t recorded) {
  if (watch_skips_weights()) return;
  constexpr size_t kAtOnce = size_t{1} << 30;
  uint32_t crc = ~0U;
  for (size_t at = 0; at < bytes.size(); at += kAtOnce) {
    // It only reads them.
    auto* start = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data() + at));
    crc = crc32_iscsi(start, static_cast<int>(std::min(kAtOnce, bytes.size() - at)), crc);
  }
  if (std::rotr(~crc, 15) + 0xa282ead8U != recorded) fail_as_damaged();
}

uint32_t recorded_sum(std::string_view entry) {
  Fields fields(entry);
  return fields.next(6, protozero::pbf_wire_type::fixed32) ? fields.get_fixed32() : 0;
}

uint32_t word_at(std::string_view bytes, uint64_t offset) {
  int64_t word = 0;
  decode_elements(ElementType::uint32, part_of(bytes, offset, 4).data(), {&word, 1});
  return word;
}

/// Calls visit(key, value) for each entry of the block whose offset and size `handle` gives.
template <class Visit>
void read_block(std::string_view table, std::string_view handle, const Visit& visit) {
  const uint64_t offset = take_varint(handle);
  std::string_view block = part_of(table, offset, take_varint(handle));
  // A byte that names its compression follows, and then a checksum.
  check_sum(part_of(table, offset, block.size() + 1), word_at(table, offset + block.size() + 1));
  if (table[offset + block.size()] != 0) {
    fail("the index of its variables is compressed. Load and save the model with TensorFlow 2");
  }
  // It ends with the offsets at which a search may start, and their number.
  const uint64_t restarts = word_at(block, block.size() - 4);
  block = part_of(block, 0, block.size() - 4 * (restarts + 1));
  for (std::string key; !block.empty();) {
    const uint64_t shared = take_varint(block);
    const uint64_t own = take_varint(block);
    const uint64_t value_size = take_varint(block);
    if (shared > key.size()) fail_as_damaged();
    key.resize(shared);
    key += take_bytes(block, own);
    visit(key, take_bytes(block, value_size));
  }
}

/// From TensorFlow's DataType. Undefined for the rest.
ElementType element_type(int64_t code) {
  using enum ElementType;
  static const std::map<int64_t, ElementType> kTypes = {
      {1, float32},  {2, float64}, {3, int32},    {4, uint8},     {5, int16},
      {6, int8},     {9, int64},   {10, boolean}, {14, bfloat16}, {17, uint16},
      {19, float16}, {22, uint32}, {23, uint64}};
  return kTypes.contains(code) ? kTypes.at(code) : undefined;
}

}  // namespace

Bundle::Bundle(const FileFinder& find, const std::string& prefix) {
  const auto open = [&](const std::string& ending) {
    std::shared_ptr<const MappedFile> file = find(prefix + ending);
    if (!file) fail("{}{} is missing. Copy the model's whole folder", prefix, ending);
    return file;
  };
  index_ = open(".index");
  constexpr size_t kFooter = 48;
  const std::string_view table = index_->text();
  if (!table.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb")) fail_as_damaged();
  std::string_view handles = part_of(table, table.size() - kFooter, kFooter);
  // The first handle is of a block that bundles leave empty.
  take_varint(handles);
  take_varint(handles);
  int64_t key_bytes = 0;
  read_block(table, handles, [&](const std::string&, std::string_view handle) {
    read_block(table, handle, [&](const std::string& key, std::string_view value) {
      key_bytes += std::ssize(key);
      if (key_bytes > limits::kConfigBytes || entries_.size() >= limits::kGraphNodes) {
        fail("the index of its variables is past the limit of {} bytes or {} keys",
             limits::kConfigBytes, limits::kGraphNodes);
      }
      if (!entries_.emplace(key, value).second) fail_as_damaged();
    });
  });
  if (integer_of(entry(""), 2) != 0) {
    fail("its variables are big-endian. Save the model as model.keras where it was made");
  }
  for (int64_t count = integer_of(entry(""), 1); std::ssize(shards_) < count;) {
    shards_.push_back(open(fmt::format(".data-{:05}-of-{:05}", shards_.size(), count)));
  }
}

std::string_view Bundle::entry(std::string_view key) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) fail_as_damaged();
  return found->second;
}

std::pair<std::string_view, std::shared_ptr<const MappedFile>> Bundle::stored(
    std::string_view entry) const {
  const size_t number = integer_of(entry, 3);
  if (number >= shards_.size()) fail_as_damaged();
  const auto& shard = shards_[number];
  return {part_of(shard->text(), integer_of(entry, 4), integer_of(entry, 5)), shard};
}

ConstantPtr Bundle::tensor(std::string_view key) {
  ConstantPtr& values = tensors_[std::string(key)];
  if (values) return values;
  const std::string_view description = entry(key);
  const ElementType type = element_type(integer_of(description, 1));
  if (type == ElementType::undefined) return nullptr;
  if (field_of(description, 7)) {
    fail("the variable '{}' is stored in slices. Save the model as model.keras", key);
  }
  Shape shape;
  for_each_field(field_of(description, 2).value_or(""), 2, [&](std::string_view axis) {
    shape.push_back(integer_of(axis, 1));
    if (shape.size() > limits::kRank) fail_as_damaged();
  });
  const auto [bytes, shard] = stored(description);
  check_sum(bytes, recorded_sum(description));
  return values = stored_constant(type, shape, bytes, shard);
}

std::string_view Bundle::text(std::string_view key) const {
  std::string_view bytes = stored(entry(key)).first;
  const uint64_t size = take_varint(bytes);
  // The checksum takes the size as four bytes. The size's own checksum comes before the text.
  std::string summed;
  for (int shift = 0; shift < 32; shift += 8) summed += static_cast<char>(size >> shift);
  check_sum(summed.append(bytes), recorded_sum(entry(key)));
  return part_of(bytes, 4, size);
}

}  // namespace cnnscope::saved_model
