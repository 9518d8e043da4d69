#pragma once

#include <filesystem>
#include <string>

#include "cnnscope/scan.h"

namespace cnnscope {

/// Reads the scan in a folder that `scan` wrote, or a stored scan itself. Throws unless it was made
/// with this model.
Scan load_viewer_scan(const Model& model, const std::filesystem::path& path, int threads);

/// A packet of one channel's best patches, each with its projection by `method`.
std::string best_patches(const Model& model, const Scan& scan, const std::string& layer,
                         int64_t channel, const ScanDrawing& drawing);

}  // namespace cnnscope
