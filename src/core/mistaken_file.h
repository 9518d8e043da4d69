#pragma once

#include <string_view>

namespace cnnscope {

/// Throws, saying what it is, for what a download often leaves in place of the file that was meant:
/// gzip data, a web page or a Git LFS pointer.
void refuse_mistaken_file(std::string_view contents);

}  // namespace cnnscope
