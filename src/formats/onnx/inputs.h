#pragma once

#include <vector>

#include "formats/onnx/model_proto.h"
#include "graph/model_source.h"

namespace cnnscope::onnx {

/// The model's inputs. ONNX does not say which axis holds channels, so each input is followed to
/// the first operator that shows it.
std::vector<InputSpec> describe_inputs(const ModelProto& model);

}  // namespace cnnscope::onnx
