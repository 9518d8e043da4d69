#pragma once

#include "cnnscope/preprocessing.h"
#include "model/input_size.h"
#include "model/model.h"

namespace cnnscope {

/// What `options` ask for, or with "auto" what the model itself shows about one picture input.
Preprocessing choose_preprocessing(const ModelState& model, const GraphPtr& graph, int input,
                                   const PictureOptions& options);

}  // namespace cnnscope
