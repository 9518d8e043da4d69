#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/files.h"
#include "formats/operator_names.h"
#include "graph/model_source.h"

// The files that torch.export.save writes.
namespace cnnscope::pt2 {

bool recognizes(const MappedFile& file);
std::shared_ptr<const ModelSource> open(const std::filesystem::path& path,
                                        const std::shared_ptr<const MappedFile>& file);

/// Throws for PyTorch's other files and folders, which need Python code to run, with the line that
/// converts each. Their pickles are only searched for names.
void refuse_checkpoint(const std::filesystem::path& path, const MappedFile& file);
void refuse_checkpoint_folder(const std::filesystem::path& path);

/// By family.
OperatorNames supported_operators();

}  // namespace cnnscope::pt2
