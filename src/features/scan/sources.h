#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cnnscope/scan.h"
#include "model/feed.h"
#include "model/head.h"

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
/// The same for the weights of the layers from `first` to `last` alone.
uint64_t weights_checksum(const Feed& feed, int first, int last, uint64_t so_far = 0);

/// What the model's inputs are fed for these (height, width, channels) pixels, which it may
/// overwrite. Any other input gets zeros.
std::vector<Tensor> scan_inputs(const Feed& feed, Tensor pixels);
/// The output that holds a class for each picture, if there is one.
std::optional<Output> classifier_output(const Feed& feed, const ClassNames& names,
                                        const std::vector<bool>& scannable);
/// From that output's values. Where they are not finite, the list is empty and the index -1.
std::vector<double> class_probabilities(const Output& output, const Tensor& stored);
Prediction top_class(const Output& output, const Tensor& stored);

/// What `asked` sets, and otherwise as `earlier` did if there is one, with one depth for all.
PixelOptions scan_pixels(const PixelOptions& asked, const DataSet& data, const Scan* earlier);
/// At its own size. Notes the file's time and checksum in `picture`. Errors leave out the path.
Picture read_pixels(const InputFeed& input, const Scan& scan, ScanPicture& picture);

/// Whether the file holds what the picture under `root` did when it was scanned.
bool is_unchanged(const std::filesystem::path& file, const std::filesystem::path& root,
                  const ScanPicture& scanned);

}  // namespace cnnscope
