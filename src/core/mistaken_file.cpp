#include "core/mistaken_file.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "core/error.h"

namespace cnnscope {

void refuse_mistaken_file(std::string_view contents) {
  if (contents.starts_with("\x1f\x8b\x08")) {
    fail("is compressed with gzip. Unpack it first, with gunzip, or with tar if it is an archive");
  }
  if (contents.starts_with("version https://git-lfs")) {
    fail("is a Git LFS pointer, not the file itself. Fetch that with 'git lfs pull'");
  }
  std::string start(contents.substr(0, 1024));
  std::ranges::transform(start, start.begin(), [](unsigned char c) { return std::tolower(c); });
  // Blank lines, a byte order mark and comments may come before a page's first tag.
  const size_t first = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  const auto holds = [&](const char* tag) { return start.find(tag) != std::string::npos; };
  if (first != std::string::npos && start[first] == '<' &&
      std::ranges::any_of(std::array{"<!doctype html", "<html", "<head", "<body"}, holds)) {
    fail("is an HTML page, not the file itself. Download it again from its direct or 'raw' link");
  }
}

}  // namespace cnnscope
