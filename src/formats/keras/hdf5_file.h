#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/constant.h"
#include "formats/keras/container.h"
#include "formats/keras/hdf5_guard.h"

namespace cnnscope::keras {

/// An HDF5 file in memory. It never reads another file or loads a plugin, and is safe to share
/// between threads. Paths start at the root.
class Hdf5File : public std::enable_shared_from_this<Hdf5File> {
 public:
  static bool has_signature(std::string_view contents);
  explicit Hdf5File(Bytes bytes);
  ~Hdf5File();
  Hdf5File(const Hdf5File&) = delete;
  Hdf5File& operator=(const Hdf5File&) = delete;

  /// Throws if the file came from an archive, and fails its checksum there.
  void verify() const {
    if (bytes_.verdict.valid()) bytes_.verdict.get();
  }
  bool contains(const std::string& name_in_root) const;
  /// The path of every link below a group, or with `deep` off of its own, relative to the group.
  std::vector<std::string> links(const std::string& group, bool deep) const;
  /// An attribute that holds strings; nothing if it is absent.
  std::optional<std::vector<std::string>> strings(const std::string& object,
                                                  const std::string& attribute) const;
  /// An attribute that holds one string; empty if it is absent.
  std::string text(const std::string& object, const std::string& attribute) const;
  /// A data set of numbers, which is not read until its values are asked for.
  ConstantPtr dataset(const std::string& path) const;

 private:
  Tensor read(const std::string& path, const Shape& shape) const;

  Bytes bytes_;
  mutable Hdf5Guard guard_;
  int64_t id_ = -1;
  /// How links are followed: never out of the file.
  int64_t access_ = -1;
};

}  // namespace cnnscope::keras
