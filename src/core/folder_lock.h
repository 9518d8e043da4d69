#pragma once

#include <cstdint>
#include <filesystem>
#include <utility>

namespace cnnscope {

/// What all paths to one file share. It is zeros where there is no file.
using FileIdentity = std::pair<uint64_t, uint64_t>;
FileIdentity identity_of(const std::filesystem::path& path);

/// Waits until no other FolderLock, in any process, holds the folder. The wait can be interrupted.
/// On a file system without locks it does nothing.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  FolderLock() = default;

  int descriptor_ = -1;
};

}  // namespace cnnscope
