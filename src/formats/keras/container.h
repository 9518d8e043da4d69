#pragma once

#include <cstddef>
#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.h"

namespace cnnscope::keras {

using Paths = std::vector<std::filesystem::path>;

/// A file's contents: a mapping, a part of one, or what was unpacked from one.
struct Bytes {
  static Bytes of(const std::shared_ptr<const MappedFile>& file) { return {file->bytes(), file}; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(data.data()), data.size()};
  }

  std::span<const std::byte> data;
  std::shared_ptr<const void> owner;
  /// Where a checksum is still being verified, this throws if it is wrong.
  std::shared_future<void> verdict = {};
};

/// The files of a .keras archive or of a folder.
class Container {
 public:
  virtual ~Container() = default;
  /// Nothing if there is no such file. Descriptions have a lower limit on their size than weights.
  virtual std::optional<Bytes> find(const std::string& name, bool is_description) const = 0;
};

/// Throws, saying what the archive is, unless it holds a Keras model. Entries that are not
/// compressed are used where they lie.
std::unique_ptr<Container> open_archive(const Bytes& archive);
/// The folder that holds the file `model`. Adds each file that it finds to `read`.
std::unique_ptr<Container> open_folder(const std::filesystem::path& model, Paths& read);

}  // namespace cnnscope::keras
