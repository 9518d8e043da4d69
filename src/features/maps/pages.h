#pragma once

#include <span>
#include <string>

#include "cnnscope/maps.h"

// manifest.json and index.html, for one run and for a folder of runs.
namespace cnnscope {

/// Throws UsageError for a chosen channel that no layer of the result has.
void check_channels(const MapsResult& result, const SheetOptions& options);

std::string run_manifest(const Model& model, const MapsResult& result, const SheetOptions& options);
std::string run_index(const Model& model, const MapsResult& result, const SheetOptions& options);

std::string collection_manifest(const Model& model, std::span<const MapsResult> results);
std::string collection_index(const Model& model, std::span<const MapsResult> results);

}  // namespace cnnscope
