#pragma once

#include <span>
#include <string>

#include "formats/expressions.h"

namespace cnnscope {

/// numpy.einsum.
Expr einsum(std::string equation, std::span<const Expr> inputs);

}  // namespace cnnscope
