#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace cnnscope::keras {

/// The most that deflate packs, which bounds what a small file can make us allocate.
inline constexpr uint64_t kDeflateRatio = 1032;

/// Where HDF5's signature lies in a file's contents.
std::optional<size_t> hdf5_start(std::string_view contents);

/// Throws the error for a damaged HDF5 file, unless `holds`.
void require_sound_hdf5(bool holds);

/// Stands between a damaged file and the HDF5 library, which trusts the sizes and addresses that it
/// reads, and may crash, hang or take gigabytes for one changed byte.
///
/// The structures of HDF5 1.8 and later have checksums, which the library verifies. Keras's files
/// use the older ones, which have none, so those are walked here first: every field must fit its
/// record, every record the file, and no two may overlap. Strings of variable length lie in a heap
/// that has no checksum in any version, and the library is never let into it.
class Hdf5Guard {
 public:
  /// Checks the superblock and all that can be reached from it without the library.
  explicit Hdf5Guard(std::string_view file);

  /// Checks the rest. `linked_from` gives the addresses that the object at an address links to.
  void check_newer_groups(const std::function<std::vector<uint64_t>(uint64_t)>& linked_from);

  /// The size of what an attribute stores for a string of variable length.
  size_t reference_bytes() const { return 8 + address_bytes_; }
  std::string_view string_at(std::string_view reference);

 private:
  class Record;
  struct Dataset;

  Record claim(uint64_t address, uint64_t bytes);
  void check_waiting();
  void check_object(uint64_t address);
  void check_message(uint64_t type, Record message, Dataset& dataset);
  void check_attribute(Record message);
  uint64_t check_type(Record& type, int depth = 0);
  uint64_t check_space(Record space, Dataset& dataset) const;
  void check_storage(const Dataset& dataset);
  Record check_names(uint64_t address);
  void check_symbols(uint64_t address, const Record& names);
  void check_tree(uint64_t address, uint64_t key_bytes, uint64_t most_children, int level,
                  const std::function<void(Record key, std::optional<uint64_t> child)>& visit);
  bool is_address(uint64_t address) const;

  /// From the signature on, as addresses count.
  std::string_view file_;
  size_t address_bytes_ = 8;
  size_t length_bytes_ = 8;
  /// The most entries in a node of each kind, where the superblock has no checksum.
  uint64_t most_symbols_ = UINT16_MAX, most_branches_ = UINT16_MAX, most_chunks_ = UINT16_MAX;
  /// The end of each part of the file, by its start.
  std::map<uint64_t, uint64_t> claimed_;
  /// For each object that was met, how many more links may lead to it.
  std::unordered_map<uint64_t, uint64_t> links_left_;
  std::vector<uint64_t> waiting_, newer_;
  /// By the address of their heap, and their number in it.
  std::map<uint64_t, std::map<uint64_t, std::string_view>> strings_;
};

}  // namespace cnnscope::keras
