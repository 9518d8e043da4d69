#pragma once

#include <string>

#include "formats/keras/layer.h"
#include "graph/model_source.h"

// What a file shows about how its model was made.
namespace cnnscope::keras {

/// `version` and `backend` are empty where the file does not give them.
Dialect dialect_of(const Json& model, const std::string& version, const std::string& backend);

/// What a model's loss measures, or that of each of its outputs if they agree.
Loss kind_of_loss(const Json& loss);

}  // namespace cnnscope::keras
