#pragma once

#include <vector>

namespace cnnscope {

/// Orders steps so that each follows its sources, and otherwise as they are numbered. Steps in a
/// loop, and those after them, are left out.
std::vector<int> dependency_order(const std::vector<std::vector<int>>& sources);

}  // namespace cnnscope
