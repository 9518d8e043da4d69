#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/files.h"
#include "formats/operator_names.h"
#include "graph/model_source.h"

namespace cnnscope::onnx {

/// Whether the contents start as an ONNX model does.
bool recognizes(const MappedFile& file);

/// Reads a model's graph and finds its weights without loading them.
std::shared_ptr<const ModelSource> open(const std::filesystem::path& path,
                                        const std::shared_ptr<const MappedFile>& file);

/// The operators that can be computed, under the title of each family.
OperatorNames supported_operators();

}  // namespace cnnscope::onnx
