#pragma once

#include <span>

#include "formats/onnx/model_proto.h"
#include "graph/model_source.h"

namespace cnnscope::onnx {

/// Walks the model's nodes in order: see ModelSource::lower.
Graph lower_model(const ModelProto& model, std::span<const InputSpec> inputs,
                  std::span<const Shape> shapes, const StandIns& stand_ins);

}  // namespace cnnscope::onnx
