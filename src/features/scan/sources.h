#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cnnscope/scan.h"
#include "model/feed.h"

// The model and the pictures that a scan is made from, and how to know them again.
namespace cnnscope {

/// The model at the one size of a scan, for one picture at a time if it can be.
Feed scan_feed(const Model& model, const RunOptions& options);
/// As `earlier` was fed, in all that the options leave open, so that it resumes under any defaults.
Feed resumed_feed(const Model& model, RunOptions options, const Scan& earlier);
/// As `scan` was fed. Throws UsageError if it is of another model.
Feed scan_feed(const Model& model, const Scan& scan);
/// The numbers of a scan's layers, with one past the last for a layer that the model lacks.
std::vector<int> layer_numbers(const Feed& feed, const Scan& scan);
/// A checksum of the model's file, its replaced layers, and the weights as far as this layer, which
/// may lie in other files.
uint64_t fingerprint(const Feed& feed, int last_layer);

/// What `asked` sets, and otherwise as `earlier` did if there is one, with one depth for all.
PixelOptions scan_pixels(const PixelOptions& asked, const DataSet& data, const Scan* earlier);
/// At its own size. Notes the file's time and checksum in `picture`. Errors leave out the path.
Picture read_pixels(const InputFeed& input, const Scan& scan, ScanPicture& picture);

/// Whether the file holds what the picture under `root` did when it was scanned.
bool is_unchanged(const std::filesystem::path& file, const std::filesystem::path& root,
                  const ScanPicture& scanned);

}  // namespace cnnscope
