#pragma once

#include "cnnscope/preprocessing.h"
#include "model/input_size.h"
#include "model/model.h"

namespace cnnscope {

/// For one picture input: what `options` ask for, or else what the model's makers state, or else
/// what the model itself shows.
Preprocessing choose_preprocessing(const ModelState& model, const GraphPtr& graph, int input,
                                   const PictureOptions& options);

}  // namespace cnnscope
