#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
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
  /// The layer whose pair is drawn. Empty means the worst culprit, or else the first difference, or
  /// else the largest error.
  std::string layer = {};
  /// By layer of A, the layer of B that it is paired with whatever the evidence says.
  std::map<std::string, std::string> pair = {};
  /// Hears on the caller's thread how many "pictures" are done, and then how many "trials" of one
  /// layer on one picture. It may throw to stop the work.
  std::function<void(std::string_view things, int64_t done, int64_t total)> progress = {};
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

/// How often two models give the same answer.
struct Agreement {
  /// What was compared: "classes", "boxes", "mask" or "values".
  std::string task;
  /// From 0 to 1: the share of best classes, boxes or positions that are the same. For values, 1
  /// less their error.
  double share = 1;
  /// Each item of a batch counts as one.
  int64_t inputs = 0;
  /// How many boxes the two found in all.
  int64_t boxes = 0;
  /// The files on which the answers are not the same, worst first.
  std::vector<std::string> differing = {};
};

/// A layer that changes A's output when it alone is taken from B.
struct Culprit {
  /// The one of `layers` that has the weights or does the work.
  LayerInfo layer;
  /// A's layers that were replaced together, such as a convolution, its normalisation and its ReLU.
  std::vector<std::string> layers;
  /// Those of them that have kernels.
  std::vector<std::string> kernels;
  /// The index of the pair that they end in.
  size_t pair = 0;
  /// The errors that it gives the output and its own values, as root mean squares over the inputs.
  double effect = 0;
  double error = 0;
  /// "clipping", "few steps in use", "coarse weights", "one scale for boxes and scores",
  /// "float16's range" or "a changed layer". Empty where none shows.
  std::string cause = {};
  /// The figures that show it.
  std::string evidence = {};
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

  /// Only for two models whose outputs can be computed.
  std::optional<Agreement> agreement;
  /// Worst first. Only for two models.
  std::vector<Culprit> culprits;
  /// How many inputs their effects were measured on.
  int64_t trial_inputs = 0;
  /// Of several files, the one on which the outputs differ most. The pairs are measured on it.
  std::string picture;
  /// Those of a folder or a series that were read.
  std::vector<std::filesystem::path> files;
  /// For each file that could not be used, its name and the cause.
  std::vector<std::string> failures;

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
/// need no input. Two models may be given a folder or several files, and their answers and each
/// layer's effect are measured too. Throws Error rather than report on no pair at all.
Diff diff(const DiffSubject& a, const DiffSubject& b, std::span<const Input> inputs,
          const DiffOptions& options = {});

/// The largest effects and the error against depth, over the drawn pair's maps and their
/// difference.
Figure draw(const Diff& diff);
/// What `save` writes to a .npy file.
inline Tensor numbers_of(const Diff& diff) { return diff.difference(); }

}  // namespace cnnscope
