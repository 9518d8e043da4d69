#pragma once

namespace cnnscope {

/// For a program that runs a model once and ends, and would spend much of its time copying the
/// weights. While the process's one watch exists, Model::load maps files instead of copying them.
/// Load on one thread, let no model outlive the watch, and call check() before showing a result;
/// the library does so before it finishes any file.
///
/// The watch handles SIGBUS, which reading a mapped file raises once it has been cut short.
class FileWatch {
 public:
  /// Without `needs_weights`, a large archive is not read through for the sake of its checksum.
  explicit FileWatch(bool needs_weights = true);
  ~FileWatch();
  FileWatch(const FileWatch&) = delete;
  FileWatch& operator=(const FileWatch&) = delete;

  /// Throws Error if there is a watch, and one of its files has changed.
  static void check();
};

}  // namespace cnnscope
