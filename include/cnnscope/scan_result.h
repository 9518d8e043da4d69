#pragma once

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/note.h"
#include "cnnscope/preprocessing.h"
#include "cnnscope/tally.h"

// What a scan knows. None of it needs the model. cnnscope/scan.h makes and draws it.
namespace cnnscope {

struct ScanPicture {
  enum class State : int32_t { waiting, scanned, unreadable };

  /// Its path from the data set's root.
  std::string name;
  /// Its place among the classes, or -1.
  int32_t label = -1;
  State state = State::waiting;
  /// What tells whether the file has changed since it was scanned.
  int64_t modified = 0;
  uint64_t checksum = 0;
  /// Why it is unreadable.
  std::string failure = {};
};

struct DataSet {
  /// An absolute path.
  std::filesystem::path root;
  /// Both are in order of their names' bytes, with none twice.
  std::vector<std::string> classes;
  std::vector<ScanPicture> pictures;
  /// Which of the folder's files were skipped. It is not stored.
  std::vector<Note> notes = {};
  /// For a part, the names of the other parts' pictures, which share its depth. It is not stored.
  std::vector<std::string> other_parts = {};

  std::filesystem::path path(int64_t picture) const { return root / pictures[picture].name; }
  int64_t count(ScanPicture::State state) const;
  /// How many scanned pictures each class has.
  std::vector<int64_t> class_sizes() const;
};

/// A channel's highest value in one picture.
struct Hit {
  float value = -INFINITY;
  /// Its place in the data set, or -1 for a list's unused end.
  int32_t picture = -1;
  /// The first with that value, counted row by row.
  int64_t position = 0;
};

/// How one channel responds to the classes.
struct ClassResponse {
  /// NaN for a class without pictures, or on which the channel was ever not finite.
  std::vector<double> means;
  /// The class with the highest mean; -1 where there are not two that differ.
  int64_t best = -1;
  /// (best - rest) / (best + rest), where `rest` is the mean of the other classes' means. Values
  /// count from the channel's lowest if that is negative. NaN without two classes.
  double selectivity = NAN;
};

struct ScannedLayer {
  std::string name;
  std::string type;
  /// Of one channel's map. Empty for a dense layer.
  Shape extents;
  /// The receptive field's height and width, padding included.
  Shape field;
  /// It ends in ReLU or its kin.
  bool rectified = false;
  std::vector<ChannelTally> channels;
  /// (channels, top): by value, then by the picture's name.
  std::vector<Hit> top;
  /// (classes, channels): the sums of the pictures' means.
  std::vector<double> class_sums;
  /// (buckets, channels + 1): sums of the values under random signs, and last of the signs alone.
  /// Channels that are correlated have sums that are.
  std::vector<float> sketch;

  /// Best first.
  std::span<const Hit> hits(int64_t channel) const;
  Shape position(const Hit& hit) const;
  /// A rectifier that never fires, or any other channel that is always zero but for rounding noise.
  bool is_dead(int64_t channel) const;
  ClassResponse response(int64_t channel, std::span<const int64_t> class_sizes) const;
};

/// What a BatchNormalization expects of its input, and what it got.
struct ScannedNormalization {
  std::string name;
  std::vector<float> mean;
  std::vector<float> variance;
  std::vector<ChannelTally> channels;
};

struct Finding {
  struct Place {
    std::string layer;
    std::string text;
    std::vector<int64_t> channels = {};
    /// For duplicates, the earlier channel that each repeats.
    std::vector<int64_t> originals = {};
  };

  /// non_finite, dead, constant, duplicate, field or normalization.
  std::string kind;
  std::string text;
  /// In the model's order.
  std::vector<Place> places;
};

/// The checkpoint's name in an output folder.
inline constexpr const char* kScanFile = "checkpoint.scan";

/// A whole or partial scan.
struct Scan {
  /// The model file's name, and a checksum of its contents.
  std::string model;
  uint64_t fingerprint = 0;
  /// The height and width that pictures were given, and how.
  Shape size;
  std::string resize;
  Preprocessing preprocessing;
  int64_t top = 0;

  DataSet data;
  std::vector<ScannedLayer> layers;
  std::vector<ScannedNormalization> normalizations;
  /// How samples became pixels, and all that this did to any picture, in order of its words.
  PixelOptions pixels = {};
  std::vector<std::string> pixel_changes = {};
  /// Tokens are in their grid. Scans before version 3 read each layer by its axes.
  bool follows_positions = true;

  /// One that tells of those changes, if there were any.
  std::vector<Note> pixel_notes() const;

  /// Throws UsageError where there is none of that name.
  const ScannedLayer& layer(const std::string& name) const;
  /// Throws unless some picture has been scanned.
  void require_pictures() const;
  /// At most one of each kind.
  std::vector<Finding> findings() const;

  /// The stored form, which docs/scan.md describes.
  void encode(const std::function<void(std::string_view)>& sink) const;
  static Scan decode(std::string_view bytes);
  /// Replaces no file but another scan.
  void save(const std::filesystem::path& path) const;
  static Scan load(const std::filesystem::path& path);
  /// Throws UsageError if something else than a scan is there.
  static void check_replaceable(const std::filesystem::path& path);
};

/// Joins scans of different pictures by one model and options. Their order changes only rounding.
Scan merge(std::span<const Scan* const> parts);

}  // namespace cnnscope
