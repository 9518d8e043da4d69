#pragma once

#include "cnnscope/preprocessing.h"
#include "model/input_size.h"

namespace cnnscope {

/// What `options` ask for, or with "auto" what the model itself shows about one picture input.
Preprocessing choose_preprocessing(const ModelInfo& info, const Graph& graph, int input,
                                   const PictureOptions& options);

}  // namespace cnnscope
