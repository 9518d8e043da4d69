#pragma once

#include <filesystem>

namespace cnnscope {

/// A new hidden name in `folder` for an output that is not yet whole. The first call for a folder
/// removes those that killed runs have left there.
std::filesystem::path next_part_file(const std::filesystem::path& folder);

}  // namespace cnnscope
