#pragma once

#include <filesystem>
#include <memory>

#include "core/files.h"
#include "graph/model_source.h"

namespace cnnscope::onnx {

/// Whether the contents start as an ONNX model does.
bool recognizes(const MappedFile& file);

/// Reads a model's graph and finds its weights without loading them.
std::shared_ptr<const ModelSource> open(const std::filesystem::path& path,
                                        const std::shared_ptr<const MappedFile>& file);

}  // namespace cnnscope::onnx
