#pragma once

#include <string_view>

#include "cnnscope/tensor.h"

namespace cnnscope {

/// "224x224" as extents.
Shape parse_extents(std::string_view text);

}  // namespace cnnscope
