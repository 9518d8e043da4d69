#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "cnnscope/file_watch.h"
#include "core/files.h"

namespace cnnscope {

/// What shows that an open file was written to. Saving another file under its name does not.
class FileStamp {
 public:
  FileStamp() = default;
  explicit FileStamp(int descriptor);
  int descriptor() const { return descriptor_; }
  bool is_outdated() const;

 private:
  int descriptor_ = -1;
  uint64_t size_ = 0, written_ = 0, changed_ = 0, links_ = 0;
};

/// Whether there is a FileWatch, and it can take another file.
bool watch_has_room();
/// Takes over the stamp's descriptor.
void watch_file(std::string name, const FileStamp& stamp, std::shared_ptr<const MappedFile> file);
bool watch_skips_weights();

}  // namespace cnnscope
