#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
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
  /// A classifier's likeliest class, or -1 where there is none or its scores are not finite.
  int32_t predicted = -1;
  double probability = 0;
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

  /// shortcut, non_finite, dead, constant, duplicate or normalization.
  std::string kind;
  std::string text;
  /// In the model's order.
  std::vector<Place> places;
  /// For a shortcut: what was measured and what to try, and the box to mask.
  std::vector<std::string> advice = {};
  std::vector<int64_t> mask = {};
};

/// The output whose answers a scan keeps.
struct ScanClassifier {
  bool exists() const { return classes > 0; }

  std::string layer;
  int64_t classes = 0;
  /// Of the weights that come after the scanned layers.
  uint64_t fingerprint = 0;
  /// One for each class, or none.
  std::vector<std::string> labels = {};
  /// The user gave them, or they are only assumed. Otherwise the model has them.
  bool are_given = false;
  bool are_assumed = false;
};

/// A classifier's answers beside the folders' classes. Classes go by the model's numbers.
struct Evaluation {
  /// The picture's folder's class, or -1 where the picture is not judged.
  int32_t true_class(const ScanPicture& picture) const;
  /// Its folder's name, or else its label, or else its number.
  std::string name(int32_t number) const;
  /// NaN where no picture is judged.
  double accuracy() const { return 1 - 1.0 * std::ssize(mistakes) / judged; }
  /// "90.0%, 9 of 10 pictures"
  std::string headline() const;
  /// The accuracy, the confusions and the worst mistakes, for a terminal.
  std::vector<std::string> lines(const DataSet& data) const;

  /// For each folder, its class or -1. Empty where they cannot be matched.
  std::vector<int32_t> numbers;
  /// How they were, such as "by name".
  std::string matching;
  std::map<int32_t, std::string> names;
  int64_t judged = 0;
  /// Places in the data set, the surest first.
  std::vector<int32_t> mistakes;
  /// The confusion matrix's classes: the folders', which are its rows too, and then any other that
  /// was predicted.
  std::vector<int32_t> columns;
  /// For each row, its pictures.
  std::vector<int64_t> sizes;
  /// By row and column, where there are any.
  std::map<std::pair<int32_t, int32_t>, int64_t> confusion;
  std::vector<Note> notes;
};

/// A patch that recurs at one place in the pictures that get one class, and decides it.
struct Shortcut {
  Finding finding(const Evaluation& evaluation) const;

  int32_t predicted = 0;
  /// Top, left, height and width in the input.
  std::vector<int64_t> box = {};
  /// x0, y0, x1 and y1 in a picture of the commonest height and width.
  std::vector<int64_t> mask = {};
  Shape picture_size = {};
  bool sizes_differ = false;
  /// Some that have it.
  std::vector<int32_t> pictures = {};
  /// Channels through which it acts.
  std::string layer = {};
  std::vector<int64_t> channels = {};
  /// Of samples of the pictures that get the class, and of the others.
  int64_t sampled = 0;
  int64_t marked = 0;
  int64_t others_sampled = 0;
  int64_t others_marked = 0;
  /// Of as many pictures with it and without it.
  int64_t tried = 0;
  int64_t won_by_pasting = 0;
  int64_t changed_by_mask = 0;
  int64_t changed_by_zero = 0;
  int64_t others_changed_by_zero = 0;
};

/// A layer's name, glob or module, and its channels that are held at zero: none for all.
struct ZeroedChannels {
  std::string layer;
  std::vector<int64_t> channels;

  bool operator==(const ZeroedChannels&) const = default;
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
  /// As in the options.
  std::vector<ZeroedChannels> zero = {};
  std::vector<std::array<double, 4>> masks = {};
  /// Absent for other models, and before version 3.
  ScanClassifier classifier = {};
  /// What find_shortcuts() found. More pictures undo both.
  bool has_sought_shortcuts = false;
  std::vector<Shortcut> shortcuts = {};

  /// One that tells of those changes, if there were any.
  std::vector<Note> pixel_notes() const;

  /// Throws UsageError where there is none of that name.
  const ScannedLayer& layer(const std::string& name) const;
  /// Throws unless some picture has been scanned.
  void require_pictures() const;
  /// Each shortcut, and then at most one of each other kind.
  std::vector<Finding> findings() const;
  Evaluation evaluation() const;
  /// What `zero` and `masks` changed, in words. Empty where nothing was.
  std::string changes() const;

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
