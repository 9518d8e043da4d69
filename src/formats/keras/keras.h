#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "core/files.h"
#include "graph/model_source.h"

namespace cnnscope::keras {

/// Whether the contents are of a kind that Keras writes: HDF5, a zip archive or JSON.
bool recognizes(const MappedFile& file);

/// Reads a model's description and finds its weights without loading them. `weights` is the user's
/// choice of weights file, or empty.
std::shared_ptr<const ModelSource> open(const std::filesystem::path& path,
                                        const std::shared_ptr<const MappedFile>& file,
                                        const std::filesystem::path& weights);

/// Reads a layer without weights, written as in Keras: `Rescaling(scale=0.5, offset=-1)`.
/// Throws UsageError if it cannot.
StandIn stand_in(std::string_view spec);

}  // namespace cnnscope::keras
