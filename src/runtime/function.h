#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "graph/build.h"
#include "runtime/plan.h"

namespace cnnscope {

/// Adds the nodes that compute a function's results from its arguments.
using Definition = std::function<std::vector<build::Expr>(std::span<const build::Expr>)>;

/// A plan, for repeated use, of a function that belongs to no model. Its arguments and results are
/// dense arrays in the axis order that the definition sees.
std::shared_ptr<const Plan> plan_function(const std::vector<Shape>& shapes,
                                          const Definition& definition,
                                          const std::vector<DType>& types = {});

}  // namespace cnnscope
