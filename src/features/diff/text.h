#pragma once

#include <string>

#include "cnnscope/diff.h"

namespace cnnscope {

/// "3.1e-07", or why there is no such number.
std::string error_label(const Discrepancy& discrepancy);

}  // namespace cnnscope
