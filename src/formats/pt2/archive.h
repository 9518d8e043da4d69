#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/zip.h"

namespace cnnscope::pt2 {

/// A zip archive as PyTorch writes it, with everything under one folder. Names leave that out.
class Archive {
 public:
  struct Entry {
    std::string_view bytes;
    std::shared_ptr<const void> owner;
  };

  /// `owner` keeps the bytes alive for the weights.
  Archive(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

  bool has(const std::string& name) const { return entries_.contains(name); }
  /// Those that start so, without that start.
  std::vector<std::string> names_under(const std::string& prefix) const;
  /// At most `count` of an entry's first bytes.
  std::string start_of(const std::string& name, size_t count) const;
  /// A description, with its checksum verified.
  std::string text(const std::string& name) const;
  /// Weights, which stay where they lie unless they are compressed.
  Entry storage(const std::string& name);
  /// Compares the checksums of what `storage` has left where it lies.
  void verify_storages() const;

 private:
  const zip_stat_t& entry(const std::string& name) const;

  ZipArchive zip_;
  std::shared_ptr<const void> owner_;
  std::map<std::string, zip_stat_t> entries_;
  std::map<std::string, Entry> storages_;
  uint64_t unpacked_ = 0;
};

}  // namespace cnnscope::pt2
