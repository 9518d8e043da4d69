#pragma once

#include <optional>

#include "cnnscope/preprocessing.h"
#include "model/model.h"

namespace cnnscope {

/// The pixel range and channel order that a model shows for one picture input. `stated` is what
/// the files beside it say, which wins unless the model takes whole numbers or rescales its input.
Preprocessing inferred_preprocessing(const ModelState& model, const GraphPtr& graph, int input,
                                     int64_t channels, const std::optional<Preprocessing>& stated);

}  // namespace cnnscope
