#pragma once

#include <zip.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace cnnscope {

/// The checksum that a zip archive records for these contents.
uint32_t zip_checksum(std::string_view contents);

/// A zip archive that is read where it lies in memory.
class ZipArchive {
 public:
  /// `damage` is the error for an archive or an entry that cannot be read.
  ZipArchive(std::span<const std::byte> bytes, const char* damage);

  zip_t* handle() const { return zip_.get(); }
  [[noreturn]] void fail_as_damaged() const;

  /// All `entry.size` bytes, with their checksum verified.
  std::shared_ptr<void> unpacked(const zip_stat_t& entry) const;
  /// At most `count` of the entry's first bytes.
  std::string start_of(const zip_stat_t& entry, size_t count) const;
  /// The bytes of an entry that is neither compressed nor empty. Their checksum is not verified.
  std::span<const std::byte> in_place(const zip_stat_t& entry) const;

 private:
  using File = std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>;
  /// Opens the entry and reads exactly `count` bytes.
  File read(const zip_stat_t& entry, void* to, size_t count) const;

  std::span<const std::byte> bytes_;
  const char* damage_;
  zip_source_t* source_;  // owned by zip_
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_;
};

}  // namespace cnnscope
