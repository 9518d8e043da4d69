#pragma once

#include "cnnscope/explain.h"

namespace cnnscope {

/// An explanation's first map, or its input, in the picture's geometry and with this longer side.
Picture small_picture(const Explanation& explanation, bool of_input, int64_t side);

}  // namespace cnnscope
