#pragma once

#include <string>

#include "formats/keras/layer.h"

// What a file shows about how its model was made.
namespace cnnscope::keras {

/// `version` and `backend` are empty where the file does not give them.
Dialect dialect_of(const Json& model, const std::string& version, const std::string& backend);

/// Whether a model's loss, or that of each of its outputs, measures a distance between quantities.
bool is_regression_loss(const Json& loss);

}  // namespace cnnscope::keras
