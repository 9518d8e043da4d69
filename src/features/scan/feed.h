#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cnnscope/scan.h"
#include "model/input_size.h"

namespace cnnscope {

/// A model at the one size of a scan, and the way from a file to its input.
struct ScanFeed {
  ScanFeed(const Model& model, const RunOptions& options);
  /// As `scan` was fed. Throws UsageError if it is of another model.
  ScanFeed(const Model& model, const Scan& scan);

  /// (height, width, channels) from 0 to 255. Notes the file's time and checksum in `picture`.
  /// Errors leave out the path.
  Tensor read_pixels(const std::filesystem::path& root, ScanPicture& picture) const;
  /// Those pixels or a crop of them, as an input of this shape. It may overwrite them.
  Tensor scaled(Tensor pixels, const Shape& shape) const;

  /// The numbers of a scan's layers.
  std::vector<int> numbers_of(const Scan& scan) const;
  /// A checksum of the model's file, its stand-ins, and the weights as far as this layer, which may
  /// lie in other files.
  uint64_t fingerprint(int last_layer) const;

  /// It cannot be run, but it lists and selects layers.
  Job job;
  GraphPtr graph;
  int input;
  PictureAxes axes;
  Shape size;
  Preprocessing preprocessing;
  std::string resize;
};

/// Whether the file holds what the picture under `root` did when it was scanned.
bool is_unchanged(const std::filesystem::path& file, const std::filesystem::path& root,
                  const ScanPicture& scanned);

/// The file of a layer's sheet. Both count from 0.
std::string scan_sheet_name(int64_t layer, const std::string& name, int64_t sheet);
/// Whether a scan drew this file.
bool is_scan_sheet(const std::filesystem::path& file);

}  // namespace cnnscope
