#pragma once

#include <filesystem>
#include <memory>

#include "core/files.h"
#include "graph/model_source.h"

namespace cnnscope {

struct OpenedModel {
  /// The file that describes the model.
  std::shared_ptr<const MappedFile> file;
  std::shared_ptr<const ModelSource> source;
};

/// Opens a model's file or folder in the format that its contents show. `weights` is the user's
/// choice of weights file, or empty. Errors leave out the path, which the caller adds.
OpenedModel open_model(const std::filesystem::path& path, const std::filesystem::path& weights);

}  // namespace cnnscope
