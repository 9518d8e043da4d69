#pragma once

#include "model/model.h"

namespace cnnscope {

/// The model with this input in a picture's shape, if it is flat and all that the model does with
/// it is reshape it to one. Otherwise the model itself.
Model with_picture_input(const Model& model, int input);

}  // namespace cnnscope
