#pragma once

#include <span>

#include "formats/tflite/operators.h"

namespace cnnscope::tflite {

/// See ModelSource::lower.
Graph lower_model(const ModelFile& model, std::span<const InputSpec> inputs,
                  std::span<const Shape> shapes, const StandIns& stand_ins);

}  // namespace cnnscope::tflite
