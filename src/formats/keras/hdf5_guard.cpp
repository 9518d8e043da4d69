// The records are those of the HDF5 File Format Specification, version 3.

#include "formats/keras/hdf5_guard.h"

#include <algorithm>
#include <bit>

#include "core/error.h"

namespace cnnscope::keras {
namespace {

enum MessageType : uint8_t {
  kDataspaceMessage = 1,
  kLinkInfoMessage = 2,
  kDatatypeMessage = 3,
  kOldFillMessage = 4,
  kFillMessage = 5,
  kLinkMessage = 6,
  kExternalFilesMessage = 7,
  kLayoutMessage = 8,
  kFiltersMessage = 11,
  kAttributeMessage = 12,
  kContinuationMessage = 16,
  kSymbolTableMessage = 17,
};

uint64_t to_multiple_of_8(uint64_t bytes) { return (bytes + 7) / 8 * 8; }

uint64_t sound_product(uint64_t a, uint64_t b) {
  require_sound_hdf5(!__builtin_mul_overflow(a, b, &a));
  return a;
}

}  // namespace

std::optional<size_t> hdf5_start(std::string_view contents) {
  // A block of the user's, of 512 bytes or a double of that, may come first.
  for (size_t at = 0; at < contents.size(); at = std::max<size_t>(2 * at, 512)) {
    if (contents.substr(at).starts_with("\x89HDF\r\n\x1a\n")) return at;
  }
  return {};
}

void require_sound_hdf5(bool holds) {
  if (!holds) fail("the HDF5 data is damaged or cut short. Save or download the file again");
}

/// Bytes that are read in order. Reading past their end is damage.
class Hdf5Guard::Record {
 public:
  Record take(uint64_t bytes) {
    const Record taken{rest.substr(0, bytes)};
    *this = from(bytes);
    return taken;
  }
  Record from(uint64_t offset) const {
    require_sound_hdf5(offset <= rest.size());
    return {rest.substr(offset)};
  }
  uint64_t number(size_t bytes) {
    uint64_t value = 0;
    const std::string_view digits = take(bytes).rest;
    while (bytes > 0) value = value << 8U | static_cast<uint8_t>(digits[--bytes]);
    return value;
  }
  uint64_t number(size_t bytes, uint64_t least, uint64_t most) {
    const uint64_t value = number(bytes);
    require_sound_hdf5(least <= value && value <= most);
    return value;
  }
  void expect(std::string_view mark) { require_sound_hdf5(take(mark.size()).rest == mark); }
  /// Skips a name that ends in a zero, and gives its size with that.
  uint64_t name(bool padded = false) {
    const size_t bytes = std::min(rest.find('\0'), rest.size()) + 1;
    take(padded ? to_multiple_of_8(bytes) : bytes);
    return bytes;
  }

  std::string_view rest;
};

/// What an object's messages say of its values, which must agree.
struct Hdf5Guard::Dataset {
  uint64_t count = 0, item_bytes = 0, fill_bytes = 0;
  std::vector<uint64_t> greatest_extents;
  std::optional<Record> layout;
  /// How many times its stored size a chunk may be.
  uint64_t packing = 1;
  std::optional<uint64_t> shuffled_bytes;
};

Hdf5Guard::Hdf5Guard(std::string_view file)
    : file_(file.substr(hdf5_start(file).value_or(file.size()))) {
  Record block = Record{file_}.from(8);
  const uint64_t version = block.number(1);
  if (version < 2) block.take(4);
  address_bytes_ = block.number(1, 2, 8);
  length_bytes_ = block.number(1, 2, 8);
  block.take(1);
  if (version < 2) {
    most_symbols_ = 2 * block.number(2);
    most_branches_ = 2 * block.number(2);
    block.take(4);
    most_chunks_ = version == 0 ? 64 : 2 * block.take(4).number(2);
    block.take(address_bytes_);
    require_sound_hdf5(!is_address(block.number(address_bytes_)));  // an extension
    block.take(address_bytes_);
    require_sound_hdf5(!is_address(block.number(address_bytes_)));  // a driver of several files
    block.take(length_bytes_);
  } else {
    block.take(3 * address_bytes_);
  }
  waiting_.push_back(block.number(address_bytes_));
  claim(0, file_.size() - block.rest.size());
  check_waiting();
}

void Hdf5Guard::check_newer_groups(
    const std::function<std::vector<uint64_t>(uint64_t)>& linked_from) {
  while (!newer_.empty()) {
    waiting_ = linked_from(newer_.back());
    newer_.pop_back();
    check_waiting();
  }
}

std::string_view Hdf5Guard::string_at(std::string_view reference) {
  Record fields{reference};
  const uint64_t length = fields.number(4), address = fields.number(address_bytes_);
  if (length == 0) return {};
  const auto [heap, is_new] = strings_.try_emplace(address);
  if (is_new) {
    const uint64_t header_bytes = to_multiple_of_8(8 + length_bytes_);
    Record header = Record{file_}.from(address);
    header.expect("GCOL\1");
    Record objects = claim(address, header.from(3).number(length_bytes_)).from(header_bytes);
    while (objects.rest.size() >= header_bytes) {
      header = objects.take(header_bytes);
      const uint64_t index = header.number(2);
      if (index == 0) break;  // the free space
      const uint64_t bytes = header.from(6).number(length_bytes_);
      heap->second[index] = objects.take(to_multiple_of_8(bytes)).take(bytes).rest;
    }
  }
  const std::string_view text = heap->second[fields.number(4)];
  require_sound_hdf5(text.size() == length);
  return text;
}

bool Hdf5Guard::is_address(uint64_t address) const {
  return address != UINT64_MAX >> (64 - 8 * address_bytes_);
}

/// No byte is claimed twice, which also ends every loop and bounds the work by the file's size.
Hdf5Guard::Record Hdf5Guard::claim(uint64_t address, uint64_t bytes) {
  const Record part = Record{file_}.from(address).take(bytes);
  const auto [at, is_new] = claimed_.emplace(address, address + bytes);
  require_sound_hdf5(is_new && (at == claimed_.begin() || std::prev(at)->second <= address) &&
                     (std::next(at) == claimed_.end() || at->second <= std::next(at)->first));
  return part;
}

void Hdf5Guard::check_waiting() {
  while (!waiting_.empty()) {
    const uint64_t address = waiting_.back();
    waiting_.pop_back();
    if (!links_left_.contains(address)) check_object(address);
    // A link that damage has moved to another layer's weights is one more than those count.
    require_sound_hdf5(links_left_[address]-- > 0);
  }
}

void Hdf5Guard::check_object(uint64_t address) {
  if (Record{file_}.from(address).rest.starts_with("OHDR")) {
    links_left_[address] = UINT64_MAX;
    return newer_.push_back(address);
  }
  Record header = claim(address, 16);
  header.expect("\1");
  header.take(3);
  links_left_[address] = header.number(4);
  Dataset dataset;
  std::vector<uint64_t> met;
  for (std::vector blocks{claim(address + 16, header.number(4))}; !blocks.empty();) {
    if (blocks.back().rest.empty()) {
      blocks.pop_back();
      continue;
    }
    header = blocks.back().take(8);
    const uint64_t type = header.number(2), bytes = header.number(2);
    Record message = blocks.back().take(bytes);
    constexpr uint64_t kShared = 2;
    require_sound_hdf5(bytes % 8 == 0 && (header.number(1) & kShared) == 0);
    if (type == kContinuationMessage) {
      const uint64_t next = message.number(address_bytes_);
      blocks.push_back(claim(next, message.number(length_bytes_, 8, UINT64_MAX)));
    } else if (type == kAttributeMessage) {
      check_attribute(message);
    } else if (type != 0) {
      require_sound_hdf5(type == kLinkMessage || std::ranges::count(met, type) == 0);
      if (type != kLinkMessage) met.push_back(type);
      if (type == kLinkInfoMessage) newer_.push_back(address);
      check_message(type, message, dataset);
    }
  }
  if (dataset.layout) check_storage(dataset);
}

void Hdf5Guard::check_message(uint64_t type, Record message, Dataset& dataset) {
  switch (type) {
    case kDataspaceMessage:
      dataset.count = check_space(message, dataset);
      break;
    case kDatatypeMessage:
      dataset.item_bytes = check_type(message);
      break;
    case kLayoutMessage:
      dataset.layout = message;
      break;
    case kFillMessage:
      message.number(1, 1, 2);
      message.take(2);
      if (message.number(1) == 0) break;
      [[fallthrough]];
    case kOldFillMessage:
      dataset.fill_bytes = message.take(message.number(4)).rest.size();
      break;
    case kFiltersMessage:
      message.expect("\1");
      for (uint64_t left = message.take(7).number(1); left > 0; --left) {
        constexpr uint64_t kDeflate = 1, kShuffle = 2, kChecksum = 3;
        const uint64_t filter = message.number(2), name_bytes = message.number(2);
        const uint64_t values = message.take(4).from(2).number(2);
        if (name_bytes > 0) message.take(name_bytes).name();
        Record settings = message.take(to_multiple_of_8(4 * values));
        if (filter == kShuffle) dataset.shuffled_bytes = settings.number(4);
        if (filter == kDeflate) dataset.packing = std::max(dataset.packing, kDeflateRatio);
        if (filter > kChecksum) dataset.packing = UINT32_MAX;  // refused by name, if it is needed
      }
      break;
    case kExternalFilesMessage: {
      const uint64_t slots = message.take(6).from(4).number(2), used = message.number(2, 0, slots);
      const Record names = check_names(message.number(address_bytes_));
      for (uint64_t i = 0; i < used; ++i) {
        names.from(message.take(3 * length_bytes_).number(length_bytes_)).name();
      }
      break;
    }
    case kLinkInfoMessage: {
      const uint64_t flags = message.take(2).from(1).number(1);
      if ((flags & 1) != 0) message.take(8);
      const bool has_heap = is_address(message.number(address_bytes_));
      require_sound_hdf5(has_heap == is_address(message.number(address_bytes_)));
      if ((flags & 2) != 0) message.take(address_bytes_);
      break;
    }
    case kLinkMessage: {
      message.expect("\1");
      const uint64_t flags = message.number(1, 0, 31);
      const bool is_hard = (flags & 8) == 0 || message.number(1) == 0;
      message.take(((flags & 4) != 0 ? 8 : 0) + ((flags & 16) != 0 ? 1 : 0));
      message.take(message.number(1U << (flags & 3), 1, UINT64_MAX));
      message.take(is_hard ? address_bytes_ : message.number(2));
      break;
    }
    case kSymbolTableMessage: {
      const uint64_t tree = message.number(address_bytes_);
      const Record names = check_names(message.number(address_bytes_));
      check_tree(tree, length_bytes_, most_branches_, -1, [&](Record key, auto child) {
        names.from(key.number(length_bytes_)).name();
        if (child) check_symbols(*child, names);
      });
      break;
    }
    default:  // The library has no need to decode the others.
      break;
  }
}

void Hdf5Guard::check_attribute(Record message) {
  const uint64_t version = message.number(1, 1, 3);
  message.number(1, 0, 0);  // nothing is shared
  const uint64_t name_bytes = message.number(2), type_bytes = message.number(2);
  const uint64_t space_bytes = message.number(2);
  if (version == 3) message.take(1);
  const auto part = [&](uint64_t bytes) {
    return message.take(version == 1 ? to_multiple_of_8(bytes) : bytes).take(bytes);
  };
  require_sound_hdf5(part(name_bytes).name() == name_bytes);
  Record type = part(type_bytes);
  Dataset unused;
  const uint64_t count = check_space(part(space_bytes), unused);
  message.take(sound_product(count, check_type(type)));
}

/// Gives the size of one value.
uint64_t Hdf5Guard::check_type(Record& type, int depth) {
  enum Class : uint8_t {
    kInteger,
    kFloat,
    kTime,
    kString,
    kBits,
    kOpaque,
    kCompound,
    kReference,
    kEnum,
    kList,
    kArray,
    kComplex
  };
  const uint64_t first = type.number(1), kind = first & 15, version = first >> 4U;
  const uint64_t flags = type.number(3), bytes = type.number(4, 1, UINT32_MAX);
  const uint64_t members = flags & UINT16_MAX;
  const bool is_padded = version < 3;
  require_sound_hdf5(version > 0 && kind <= kComplex && depth < 32);
  if (kind == kInteger || kind == kBits || kind == kFloat) {
    const uint64_t offset = type.number(2);
    require_sound_hdf5(offset + type.number(2, 1, UINT16_MAX) <= 8 * bytes);
    if (kind == kFloat) type.take(8);
  }
  if (kind == kTime) type.take(2);
  if (kind == kOpaque) type.take(flags & UINT8_MAX);
  if (kind == kCompound || kind == kEnum) require_sound_hdf5(members > 0);
  for (uint64_t i = 0; kind == kCompound && i < members; ++i) {
    type.name(is_padded);
    type.take(is_padded ? 4 : (std::bit_width(bytes) + 7) / 8);
    if (version == 1) type.take(28).number(1, 0, 4);
    check_type(type, depth + 1);
  }
  if (kind == kList) require_sound_hdf5((flags & 15) <= 1 && bytes == reference_bytes());
  if (kind == kArray) {
    const uint64_t rank = type.number(1, 1, 32);
    type.take(is_padded ? 3 + 8 * rank : 4 * rank);
  }
  const uint64_t base_bytes = kind >= kEnum ? check_type(type, depth + 1) : 0;
  if (kind == kEnum) {
    for (uint64_t i = 0; i < members; ++i) type.name(is_padded);
    require_sound_hdf5(base_bytes == bytes);
    type.take(members * bytes);
  }
  return bytes;
}

/// Gives the number of values.
uint64_t Hdf5Guard::check_space(Record space, Dataset& dataset) const {
  const uint64_t version = space.number(1, 1, 2), rank = space.number(1, 0, 32);
  const bool has_greatest = (space.number(1) & 1) != 0;
  constexpr uint64_t kNull = 2;
  const uint64_t kind = version == 1 ? space.take(5).number(0) : space.number(1, 0, kNull);
  require_sound_hdf5(version == 1 || (kind == 1) == (rank > 0));
  uint64_t count = kind == kNull ? 0 : 1;
  Record greatest = space.from(has_greatest ? rank * length_bytes_ : 0);
  for (uint64_t axis = 0; axis < rank; ++axis) {
    const uint64_t most = dataset.greatest_extents.emplace_back(greatest.number(length_bytes_));
    count = sound_product(count, space.number(length_bytes_, 0, most));
  }
  return count;
}

void Hdf5Guard::check_storage(const Dataset& dataset) {
  enum Layout : uint8_t { kCompact, kContiguous, kChunked, kVirtual };
  const uint64_t item = dataset.item_bytes, bytes = sound_product(dataset.count, item);
  require_sound_hdf5((dataset.fill_bytes == 0 || dataset.fill_bytes == item) &&
                     dataset.shuffled_bytes.value_or(item) == item);
  Record layout = dataset.layout.value_or(Record{});
  const uint64_t version = layout.number(1), kind = layout.number(1, kCompact, kVirtual);
  require_sound_hdf5(kind == kVirtual ? version > 3 : version == 3);
  if (kind == kCompact) layout.take(layout.number(2, bytes, bytes));
  if (kind == kContiguous) {
    const uint64_t address = layout.number(address_bytes_);
    if (layout.number(length_bytes_, bytes, bytes) > 0 && is_address(address))
      claim(address, bytes);
  }
  if (kind != kChunked) return;

  // The library copies a whole chunk out of whatever it has read or unpacked.
  const uint64_t rank = dataset.greatest_extents.size();
  layout.number(1, rank + 1, rank + 1);
  const uint64_t tree = layout.number(address_bytes_);
  std::vector<uint64_t> chunk;
  uint64_t chunk_bytes = item;
  for (const uint64_t most : dataset.greatest_extents) {
    chunk.push_back(layout.number(4, 1, most == 0 ? UINT32_MAX : most));
    chunk_bytes = sound_product(chunk_bytes, chunk.back());
  }
  chunk.push_back(layout.number(4, std::max<uint64_t>(item, 1), item));
  if (!is_address(tree)) return;
  check_tree(tree, 8 + 8 * chunk.size(), most_chunks_, -1, [&](Record key, auto child) {
    if (!child) return;
    const uint64_t stored = key.number(4, 1, UINT32_MAX), skipped_filters = key.number(4);
    require_sound_hdf5(chunk_bytes <= stored * (skipped_filters == 0 ? dataset.packing : 1));
    for (const uint64_t extent : chunk) require_sound_hdf5(key.number(8) % extent == 0);
    claim(*child, stored);
  });
}

/// Gives the contents of a group's heap of names.
Hdf5Guard::Record Hdf5Guard::check_names(uint64_t address) {
  Record header = claim(address, 8 + 2 * length_bytes_ + address_bytes_);
  header.take(8).expect("HEAP");
  const uint64_t bytes = header.number(length_bytes_);
  uint64_t gap = header.number(length_bytes_);
  const Record names = claim(header.number(address_bytes_), bytes);
  constexpr uint64_t kNoMoreGaps = 1;
  for (uint64_t gaps = 0; gap != kNoMoreGaps; ++gaps) {
    require_sound_hdf5(gaps < bytes / length_bytes_);
    gap = names.from(gap).number(length_bytes_);
  }
  return names;
}

void Hdf5Guard::check_symbols(uint64_t address, const Record& names) {
  Record header = claim(address, 8);
  header.take(6).expect("SNOD");
  const uint64_t entry_bytes = length_bytes_ + address_bytes_ + 24;
  Record entries = claim(address + 8, header.number(2, 0, most_symbols_) * entry_bytes);
  while (!entries.rest.empty()) {
    Record entry = entries.take(entry_bytes);
    require_sound_hdf5(names.from(entry.number(length_bytes_)).name() > 1);
    const uint64_t object = entry.number(address_bytes_);
    constexpr uint64_t kSoftLink = 2;
    if (entry.number(4, 0, kSoftLink) == kSoftLink) {
      names.from(entry.from(4).number(4)).name();
    } else {
      waiting_.push_back(object);
    }
  }
}

/// Visits every key of a B-tree, in a leaf with what follows it. The root's `level` is -1.
void Hdf5Guard::check_tree(uint64_t address, uint64_t key_bytes, uint64_t most_children, int level,
                           const std::function<void(Record, std::optional<uint64_t>)>& visit) {
  Record header = claim(address, 8 + 2 * address_bytes_);
  const uint64_t body = address + header.rest.size();
  header.take(5).expect("TREE");
  level = static_cast<int>(level < 0 ? header.number(1) : header.number(1, level, level));
  const uint64_t children = header.number(2, 0, most_children);
  Record entries = claim(body, children * (key_bytes + address_bytes_) + key_bytes);
  for (uint64_t i = 0; i < children; ++i) {
    const Record key = entries.take(key_bytes);
    const uint64_t child = entries.number(address_bytes_);
    visit(key, level == 0 ? std::optional(child) : std::nullopt);
    if (level > 0) check_tree(child, key_bytes, most_children, level - 1, visit);
  }
  visit(entries, std::nullopt);
}

}  // namespace cnnscope::keras
