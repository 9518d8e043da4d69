#pragma once

#include <cstdio>
#include <filesystem>
#include <string>

namespace cnnscope {

/// Enough of a file's start to tell its format. Empty unless it is an ordinary, readable file.
inline std::string file_signature(const std::filesystem::path& path, size_t bytes = 64) {
  std::error_code ignored;
  std::FILE* file = is_regular_file(path, ignored) ? std::fopen(path.c_str(), "rbe") : nullptr;
  if (!file) return {};
  std::string start(bytes, '\0');
  start.resize(std::fread(start.data(), 1, start.size(), file));
  std::fclose(file);
  return start;
}

}  // namespace cnnscope
