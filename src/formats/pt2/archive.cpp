#include "formats/pt2/archive.h"

#include "core/error.h"
#include "core/input_limits.h"
#include "core/threads.h"

namespace cnnscope::pt2 {

Archive::Archive(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
    : zip_(bytes, "the zip archive is damaged or cut short. Save or download the file again"),
      owner_(std::move(owner)) {
  for (zip_int64_t i = 0; i < zip_get_num_entries(zip_.handle(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(zip_.handle(), i, 0, &entry) != 0) zip_.fail_as_damaged();
    const std::string_view name = entry.name;
    entries_.emplace(name.substr(name.find('/') + 1), entry);
  }
}

const zip_stat_t& Archive::entry(const std::string& name) const {
  if (!has(name)) fail("the archive lacks '{}'. Export the model again", name);
  return entries_.at(name);
}

std::vector<std::string> Archive::names_under(const std::string& prefix) const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (name.starts_with(prefix) && !name.ends_with('/')) {
      names.push_back(name.substr(prefix.size()));
    }
  }
  return names;
}

std::string Archive::start_of(const std::string& name, size_t count) const {
  return zip_.start_of(entry(name), count);
}

std::string Archive::text(const std::string& name) const {
  const zip_stat_t& found = entry(name);
  if (found.size > limits::kConfigBytes) {
    fail("'{}' is past the limit of {} bytes", name, limits::kConfigBytes);
  }
  std::string text = start_of(name, found.size);
  if (found.crc != 0 && zip_checksum(text) != found.crc) zip_.fail_as_damaged();
  return text;
}

Archive::Entry Archive::storage(const std::string& name) {
  const zip_stat_t& found = entry(name);
  Entry& storage = storages_[name];
  if (!storage.bytes.empty() || found.size == 0) return storage;
  const void* start = nullptr;
  if (found.comp_method == ZIP_CM_STORE && found.size > 1) {
    storage.owner = owner_;
    start = zip_.in_place(found).data();
  } else {
    if (found.size > limits::kUnpackedBytes - unpacked_) {
      fail("the weights unpack to more than the limit of {} bytes", limits::kUnpackedBytes);
    }
    unpacked_ += found.size;
    storage.owner = zip_.unpacked(found);
    start = storage.owner.get();
  }
  storage.bytes = {static_cast<const char*>(start), found.size};
  return storage;
}

void Archive::verify_storages() const {
  const std::vector<std::pair<std::string, Entry>> all(storages_.begin(), storages_.end());
  const ThreadScope threads;
  parallel_for(std::ssize(all), [&](int64_t i) {
    // PyTorch can be told to leave the checksums at zero.
    const uint32_t recorded = entry(all[i].first).crc;
    if (recorded != 0 && zip_checksum(all[i].second.bytes) != recorded) zip_.fail_as_damaged();
  });
}

}  // namespace cnnscope::pt2
