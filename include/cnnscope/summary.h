#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cnnscope/model.h"

namespace cnnscope {

struct SummaryOptions {
  /// The size where the model leaves it open, the preprocessing to report, and the threads to time.
  RunOptions run = {};
  /// Names or globs. Empty means every layer.
  std::vector<std::string> layers = {};
  /// Runs the network, and times each layer.
  bool profile = false;
};

/// What one position of a layer sees, with an entry for each spatial axis of the input. Position p
/// sees `size` pixels from p * stride - padding. As in published tables, that includes padding.
struct ReceptiveField {
  /// The first of the model's inputs that has spatial axes and that the layer depends on.
  std::string input;
  Shape size = {};
  /// Below 1 in maps that are larger than the input, and 0 where all positions see the same.
  std::vector<double> stride = {};
  Shape padding = {};
  /// Some position sees all of the input.
  bool whole_input = true;
  /// The size varies by position, and this is the largest.
  bool upper_bound = false;
};

/// The standard convolution with a layer's reach and channels, bias apart.
struct Saving {
  /// depthwise, separable, grouped or dilated, or two of them, as in "dilated depthwise".
  std::string kind;
  /// Floating point, since a large dilation takes them past any integer.
  double standard_params = 0;
  double standard_macs = 0;
  /// How many times the layer's own kernel weights and multiply-adds those are.
  double factor = 1;
};

struct LayerTime {
  /// The median of several warm runs. It includes the layers that are fused into this one.
  double seconds = 0;
  /// The layer in whose pass over memory this one is computed, if it has no pass of its own.
  std::string fused_into = {};
  /// "arithmetic" or "memory", whichever would take longer at the machine's limit; empty where
  /// nothing runs.
  std::string bound = {};
  /// That time, divided by the measured one.
  double share_of_limit = 0;
};

struct LayerSummary {
  std::string name;
  std::string type;
  /// In the model's own axis order, with the batch axis.
  Shape shape;
  /// A weight counts at the first layer that uses it.
  int64_t params = 0;
  /// The earlier layer that counts weights of this one, if any.
  std::string shares_weights_with = {};
  /// Multiply-adds in convolutions and matrix products.
  int64_t macs = 0;
  int64_t activation_bytes = 0;
  std::optional<ReceptiveField> receptive_field = {};
  std::optional<Saving> saving = {};
  std::optional<LayerTime> time = {};
  /// The path of its module, where the file has one.
  std::string module = {};
  /// Its positions along each spatial axis of the input. Empty unless they form one grid.
  Shape grid = {};
};

struct Profile {
  /// One warm run that hands over every layer.
  double seconds = 0;
  int threads = 0;
  /// The machine's limits, measured beside the run.
  double flops = 0;
  double bytes_per_second = 0;
};

/// The text of a summary's table, not yet laid out. The first two columns hold names.
struct SummaryTable {
  std::vector<std::string> heading;
  std::vector<std::string> columns;
  std::vector<std::vector<std::string>> rows;
  std::vector<std::string> footing;
};

struct Summary {
  /// The file's name, and what wrote it.
  std::string model;
  std::string format;
  /// At the shapes that every figure here is for.
  std::vector<LayerInfo> inputs;
  Preprocessing preprocessing;
  /// The layers that were asked for.
  std::vector<LayerSummary> layers;
  std::vector<Skipped> skipped;
  /// Where the model may not compute what its framework would.
  std::vector<Note> warnings;

  // Totals for the whole model. Skipped layers count towards the parameters only.
  int64_t layer_count = 0;
  int64_t params = 0;
  int64_t trainable_params = 0;
  int64_t macs = 0;
  int64_t activation_bytes = 0;
  std::optional<Profile> profile;

  SummaryTable table() const;
  /// The table for a terminal of this many columns.
  std::string text(int width = 120) const;
  std::string json() const;
  /// One row for each layer. No cell can be taken for a formula.
  std::string csv() const;
};

/// The summary at the shapes of a job's own inputs.
Summary summarize(const Job& job, std::span<const std::string> patterns = {}, bool profile = false);

struct FieldQuery {
  std::string layer;
  /// A number for each of the layer's spatial axes, or for tokens, a place in their grid.
  Shape at = {};
  /// -1 means all of them.
  int64_t channel = -1;
  /// The input's size, where the model leaves it open.
  Shape size = {};
  /// Which of several inputs. Empty means the one that the summary's field is of.
  std::string input = {};
};

/// The positions from `start` up to but not including `stop`, along each spatial axis of an input.
struct PixelBox {
  Shape start;
  Shape stop;
};

}  // namespace cnnscope
