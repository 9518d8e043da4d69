#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace cnnscope {

/// A whole file, read through the page cache. Its errors give the cause without the path: callers
/// add that once, with `within`.
class MappedFile {
 public:
  /// Throws if the file is missing, unreadable, a folder or empty.
  static std::shared_ptr<const MappedFile> open(const std::filesystem::path& path);
  explicit MappedFile(std::span<const std::byte> mapping) : bytes_(mapping) {}
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
  }

 private:
  std::span<const std::byte> bytes_;
};

/// A file that appears under its name only when it is whole. Errors name the file.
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
