#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cnnscope/model.h"
#include "cnnscope/predictions.h"
#include "cnnscope/sheet.h"

namespace cnnscope {

struct MapsOptions {
  RunOptions run = {};
  /// Its `batch` and `nearest_slice` are set from the input.
  SheetOptions sheet = {};
  /// Names or globs. None means every layer but the operators that only reshape, transpose or
  /// quantise, which only bare sheets include.
  std::vector<std::string> layers = {};
  LabelSource labels = {};
  /// Of several pictures, draw only this many, chosen at random.
  std::optional<int64_t> pick = {};
  uint64_t seed = 0;
  /// Also draw the kernel of each chosen layer that has one.
  bool filters = false;
};

struct DrawnLayer {
  LayerInfo layer;
  /// Within the output folder.
  std::string file;
  int64_t height = 0;
  int64_t width = 0;
  SheetFacts facts;
  /// The picture of its kernel, or empty.
  std::string filters_file = {};
};

/// What came of one run of the model.
struct MapsResult {
  /// The file that the run is named after; empty for an input in memory.
  std::filesystem::path input;
  std::filesystem::path folder;
  /// Why this one of several pictures could not be used. It then has no layers.
  std::string failure = {};
  Preprocessing preprocessing = {};
  /// Those of the first of several pictures also say which files were skipped.
  std::vector<Note> notes = {};
  /// In the model's order.
  std::vector<DrawnLayer> layers = {};
  /// The classes of `answer`.
  std::vector<Predictions> predictions = {};
  /// What the model says, unless the layers that were chosen stop short of its outputs.
  std::optional<Answer> answer = {};
  std::vector<Skipped> skipped = {};

  /// The first of `layers` that holds NaN or infinity, if any does.
  const DrawnLayer* first_non_finite() const;
};

/// Either may throw to stop the work, which leaves the pictures that were finished.
struct MapsListener {
  /// Before each layer is drawn.
  std::function<void()> on_layer = [] {};
  /// After each run, with how many are done and how many there are.
  std::function<void(const MapsResult&, int64_t, int64_t)> on_result = [](auto&&...) {};
};

/// Writes a sheet for each layer, manifest.json and index.html into `folder`. Where an input is a
/// folder, or a model with one input is given several, each picture gets a folder inside `folder`.
/// What an earlier call wrote there is replaced. Any other file is left alone, and one that is in
/// the way is an error.
void write_maps(const Model& model, std::span<const Input> inputs,
                const std::filesystem::path& folder, const MapsOptions& options = {},
                const MapsListener& listener = {});

}  // namespace cnnscope
