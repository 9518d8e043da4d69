#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/files.h"
#include "formats/operator_names.h"
#include "graph/model_source.h"

// TensorFlow Lite files: see docs/tflite.md.
namespace cnnscope::tflite {

bool recognizes(const MappedFile& file);
std::shared_ptr<const ModelSource> open(const std::filesystem::path& path,
                                        const std::shared_ptr<const MappedFile>& file);
/// The operators' names, in titled groups.
OperatorNames supported_operators();

}  // namespace cnnscope::tflite
