#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace cnnscope {

/// A whole file's contents. Its errors give the cause without the path: callers add that once,
/// with `within`.
class MappedFile {
 public:
  /// For contents that are used at once: a large file is mapped, so writing to it shows. Throws if
  /// the file is missing, unreadable, a folder or empty.
  static std::shared_ptr<const MappedFile> open(const std::filesystem::path& path);
  /// For contents that are kept, as a model's are: a copy, unless a FileWatch watches the file.
  static std::shared_ptr<const MappedFile> snapshot(const std::filesystem::path& path);
  MappedFile(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}

  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
  }

 private:
  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

/// The real path of a file that a model names, or that is looked for beside it; empty if there is
/// none. Throws if the name or a link leads out of the model's folder.
std::filesystem::path file_beside(const std::filesystem::path& model, std::string_view name);

/// A file that appears under its name only when it is whole. Until then it has a hidden name, and
/// if the process is killed, the next to write in that folder removes it. Errors name the file.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  /// Removes what was written, unless it was committed.
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Ends the writing and frees the descriptor, so that many files can wait to be committed.
  void close();
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

/// Writes a whole file through an OutputFile.
void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace cnnscope
