#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "cnnscope/array_file.h"
#include "cnnscope/figure.h"
#include "cnnscope/model.h"

namespace cnnscope {

/// Layers that another runtime computed, channels first or last, with or without a batch axis.
struct Recording {
  /// What to call it in messages and titles.
  std::string name;
  std::vector<NamedArray> arrays;
};

/// What is compared, as A or as B.
using DiffSubject = std::variant<Model, Recording>;

/// A .npz file is a recording, and any other a model.
DiffSubject load_diff_subject(const std::filesystem::path& path, const LoadOptions& options = {});

/// Above the error that float32 rounding causes in a faithful export, and below that of a changed
/// epsilon in a normalisation.
inline constexpr double kDiffTolerance = 5e-5;

struct DiffOptions {
  RunOptions run = {};
  /// The largest error at which a pair still agrees.
  double tolerance = kDiffTolerance;
  /// A pixel range for B alone. Empty means that B is fed the same values as A.
  std::string preprocess_b = {};
  /// The layer whose pair is drawn. Empty means the first difference, or else the largest error.
  std::string layer = {};
};

/// How far apart two arrays are.
struct Discrepancy {
  /// |a - b| / max(|a|, |b|) in the Euclidean norm, so from 0 to 2. Infinite where the shapes
  /// differ, or where a value is NaN or infinite on one side alone.
  double error = 0;
  /// The largest difference between two finite values, and the largest magnitude of one.
  double largest = 0;
  double peak = 0;
  /// How many values are NaN or infinite, and not the same on the other side.
  int64_t not_finite = 0;
  bool comparable = true;
};

/// A layer of A and its twin, the layer of B that should hold the same values.
struct LayerPair {
  LayerInfo a;
  LayerInfo b;
  Discrepancy discrepancy;
  bool agrees = true;
  /// The largest error among the pairs that lead directly to this one.
  double error_before = 0;
  /// It holds one of the model's outputs.
  bool is_output = false;
  /// The error that is left when each of B's channels is scaled to fit A's. Only for models whose
  /// channels were equalised, as quantisers do. `error_before` is then of this kind too.
  std::optional<double> rescaled_error = {};

  double unexplained_error() const { return rescaled_error.value_or(discrepancy.error); }
};

struct UnpairedLayer {
  std::string name;
  std::string type;
  std::string reason;
};

/// The part of a report that is about one of the two subjects alone.
struct DiffParty {
  std::string name;
  /// Such as "Keras 2.4.0", or "12 arrays".
  std::string format;
  std::vector<UnpairedLayer> unpaired = {};
  /// The unpaired layers that compute something between the first difference and the agreeing pairs
  /// before it. The cause is in that pair, or in one of these.
  std::vector<std::string> suspects = {};
  std::vector<Skipped> skipped = {};
};

/// The text of a diff, not yet laid out.
struct DiffTable {
  std::vector<std::string> heading;
  std::vector<std::string> columns;
  /// One for each pair.
  std::vector<std::vector<std::string>> rows;
  std::vector<std::string> unpaired;
  std::vector<std::string> verdict;
};

struct Diff {
  DiffParty a;
  DiffParty b;
  double tolerance = kDiffTolerance;
  Preprocessing preprocessing;
  /// Lines that a user should see: what both were fed, and why.
  std::vector<Note> notes;
  /// In the order of A's layers, or of B's where only that is a model. Never empty.
  std::vector<LayerPair> pairs;
  /// Indices into `pairs`: the first that does not agree, and the one that adds most to the error
  /// before it. Both are empty where all agree.
  std::optional<size_t> first_difference;
  std::optional<size_t> largest_jump;
  /// What the weights, windows and values show about the first difference. Without one, where the
  /// error grows by more than rounding explains.
  std::vector<std::string> clues;

  /// The index of the pair that is drawn, and its two sides with their channels last.
  size_t drawn = 0;
  Tensor drawn_a;
  Tensor drawn_b;

  DiffTable table() const;
  /// The table for a terminal of this many columns.
  std::string text(int width = 120) const;
  std::string json() const;
  /// The drawn pair's B minus its A. Throws where their shapes differ.
  Tensor difference() const;
};

/// Runs both on the same input values, pairs their layers and compares each pair. Two recordings
/// need no input. Throws Error rather than report on no pair at all.
Diff diff(const DiffSubject& a, const DiffSubject& b, std::span<const Input> inputs,
          const DiffOptions& options = {});

/// The error against depth, over the drawn pair's maps and their difference.
Figure draw(const Diff& diff);
/// What `save` writes to a .npy file.
inline Tensor numbers_of(const Diff& diff) { return diff.difference(); }

}  // namespace cnnscope
