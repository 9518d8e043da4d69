#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cnnscope/scan_result.h"

// Joins scans of different pictures. Resuming is the same: a checkpoint joins an empty scan.
namespace cnnscope {

/// Throws UsageError, saying what differs, unless both were made by one model and options.
void require_alike(const Scan& scan, const Scan& other);

/// For each picture of `part`, its place in `data`, or -1. A part from outside the data set's root
/// is taken to be of a folder that has moved.
std::vector<int32_t> match_pictures(const DataSet& data, const DataSet& part);
/// Adds a scan that is alike, and whose scanned pictures all have places.
void add_part(Scan& scan, const Scan& part, std::span<const int32_t> places);

/// A picture under its absolute path, and its class, which may be empty.
struct LabelledFile {
  std::string path;
  std::string label;
};
/// Without a `root`, it is the deepest folder that holds them all. Files may be named twice.
DataSet make_data_set(std::vector<LabelledFile> files, std::string root = {});

}  // namespace cnnscope
