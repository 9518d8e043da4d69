#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "cnnscope/model.h"
#include "cnnscope/predictions.h"

// Explanations, inversions and kernels, as numbers. figure.h draws them.
namespace cnnscope {

/// Hears of each step of a long call, on the calling thread. It may throw to stop the call.
using StepProgress = std::function<void(int64_t done, int64_t total)>;

/// The names of the methods, from auto and gradcam to maximize.
const std::vector<std::string>& explain_methods();

/// How a figure draws a heat map. It changes no number.
struct HeatStyle {
  /// One of the colour maps that sheets have.
  std::string cmap = "inferno";
  /// From 0 for the picture alone to 1 for the heat map alone.
  double opacity = 0.5;

  /// Throws UsageError for an unknown colour map, or an opacity outside its range.
  void check() const;
};

struct ExplainOptions {
  /// auto is HiResCAM for a box or a part of a map. For all else it is Grad-CAM, unless only that
  /// is all zero.
  std::string method = "auto";
  /// For the CAMs and `channels`, the layer whose maps are weighed, and for attention, the one
  /// whose weights are shown. For the other methods, the layer to start from; without one they
  /// start from the prediction.
  std::string layer = {};
  /// Of that layer. Without any, its `count` strongest: by default 16, or 4 for maximize.
  std::vector<int64_t> channels = {};
  std::optional<int64_t> count = {};
  /// No position (each channel's strongest), one for all channels, or one for each.
  std::vector<Shape> at = {};
  /// Without this or `class_name`, the predicted class.
  std::optional<int64_t> class_index = {};
  LabelSource labels = {};
  /// The layer that holds the prediction, and the input to go back to, where there are several.
  std::string scores = {};
  std::string input = {};
  /// SmoothGrad: the mean over this many noisy copies of the input. The noise's deviation is a
  /// share of the input's range.
  int64_t smooth = 0;
  double noise = 0.15;
  /// The steps of maximize (160) and of integrated (50), or the masks of rise (2,000).
  std::optional<int64_t> steps = {};
  int64_t seed = 0;
  StepProgress progress = {};
  /// A class's label, or one of its comma-separated synonyms, in either case.
  std::optional<std::string> class_name = {};
  /// A detection, by its place in the list that predict() gives with this threshold.
  std::optional<int64_t> box = {};
  std::optional<double> threshold = {};
  /// x0, y0, x1 and y1 in the picture: a part of a mask, or where to look for a detection.
  std::vector<float> region = {};
  /// The input whose embedding the model's is compared with.
  std::optional<Input> like = {};
  /// For occlusion: the patch's side, and how far it moves, in the input's pixels. The defaults are
  /// a seventh of the input, and half of the patch.
  std::optional<int64_t> patch = {};
  std::optional<int64_t> step = {};
  /// For rise, in place of random ones: (count, the input's spatial extents...) from 0 to 1.
  Tensor rise_masks = {};
  /// Also measure the map's deletion and insertion areas.
  bool score = false;
};

/// One value of a layer.
struct Unit {
  /// -1 for all channels together.
  int64_t channel = -1;
  Shape at;
  /// For the method `channels`, what the target loses without it.
  float activation = 0;
  /// Its receptive field, cut off at the input's edges.
  Region field;
};

/// The area under the target's probability, as the pixels that a map ranks highest are taken away
/// or put back first. A good map has a smaller deletion area than a random one, and a larger
/// insertion area.
struct Faithfulness {
  double deletion = 0;
  double insertion = 0;
  double random_deletion = 0;
  double random_insertion = 0;

  std::string describe() const;
};

struct Explanation {
  std::string method;
  /// The layer that was started from, or whose maps were weighed.
  std::string layer;
  /// The path of its module, where the file has one.
  std::string module;
  /// What is explained, in words.
  std::string target;
  std::optional<int64_t> class_index;
  /// The target in a few words, such as "tabby, 87.3%".
  std::string headline;
  /// The class's probability, the box's score or the embeddings' cosine.
  std::optional<double> confidence;
  /// Where it was asked for.
  std::optional<Faithfulness> score;
  /// The box, the region or the place that is explained, in the picture.
  std::optional<Detection> mark;
  /// Empty where a prediction is explained.
  std::vector<Unit> units;
  /// For `field`, the smallest region that holds 95% of the squared gradient along each axis.
  Region effective_field;

  /// Unscaled, in the shape of the model's input; for a CAM or rollout, (batch, the layer's
  /// positions...), for attention, (batch, heads, positions...), for occlusion and rise, (batch,
  /// the input's spatial axes...), and for channels, (batch, channels). Several units are stacked
  /// along a new first axis.
  Tensor values;
  /// The same for the batch's first item, as (spatial..., channels) with red first: one for each
  /// unit, or one in all. Those of `maximize` are pixels from 0 to 255.
  std::vector<Tensor> maps;
  /// Where each of those lies in the input.
  MapPlacement placement;
  bool all_zero = false;
  /// The model's outputs cannot be computed, so an earlier layer was taken for the prediction.
  bool stands_in = false;
  Backdrop backdrop;
  /// Lines that a user should see: what was chosen, and anything odd about the result.
  std::vector<Note> notes;
  HeatStyle style = {};

  /// The method, the layer and the target, in one line of ASCII.
  std::string json(const std::filesystem::path& input = {}) const;
};

/// All units share one forward pass, and plans are kept for the next call.
Explanation explain(const Job& job, const ExplainOptions& options = {});

/// The first map as it lies over the picture, from 0 to 1 and at the picture's own size. It is 0
/// where the model did not look. Throws UsageError for a map that is not known to lie in the
/// picture.
Tensor heat_map(const Explanation& explanation);

/// The explanations of one input, for each class by each method.
struct Comparison {
  /// Empty for an input in memory.
  std::filesystem::path input;
  std::vector<Explanation> explanations = {};
  /// The job's.
  std::vector<Note> notes = {};
  /// Why this one of several pictures could not be used. It then has no explanations.
  std::string failure = {};
  /// The layers that cannot be computed, where an earlier layer stands in for the outputs.
  std::vector<Skipped> skipped = {};
};

struct CompareOptions {
  RunOptions run = {};
  ExplainOptions explain = {};
  /// Each in turn takes the place of that in `explain`. A class is a number or a name.
  std::vector<std::string> methods = {};
  std::vector<std::variant<int64_t, std::string>> classes = {};
  /// If it is not empty, each picture's figure is written there.
  std::filesystem::path folder = {};
  /// Several pictures are one batch, with one result, rather than each explained alone.
  bool as_batch = false;
  HeatStyle style = {};
};

/// Explains each picture alone, and hands over the results in order, with how many there are. An
/// input may be a folder.
void compare(const Model& model, std::span<const Input> inputs, const CompareOptions& options,
             const std::function<void(const Comparison&, int64_t total)>& listener);

struct InvertOptions {
  /// Names or globs. Each layer is inverted alone.
  std::vector<std::string> layers;
  /// The input to rebuild, where there are several. The others are taken as known.
  std::string input = {};
  /// The most passes there and back for each layer.
  int64_t steps = 300;
  /// Scales the smoothness prior. A linear path has none.
  double smoothness = 1;
  StepProgress progress = {};
};

/// The input as rebuilt from one layer.
struct Reconstruction {
  std::string layer;
  /// The path was linear, so this is its least-squares inverse rather than an optimiser's find.
  bool deconvolved = false;
  /// Against the real input, in decibels, for a peak of 255 or an array's range.
  double psnr = 0;
  /// How far its values in the layer are from the real ones, as a share of their norm.
  double feature_error = 0;
  /// As a backdrop's.
  Tensor pixels;

  /// The layer, the method and both figures, in one line.
  std::string describe() const;
};

struct Inversion {
  std::vector<Reconstruction> layers;
  /// In the shape of the model's input. Several layers are stacked along a new first axis.
  Tensor values;
  Backdrop backdrop;
};

Inversion invert(const Job& job, const InvertOptions& options);

/// The kernel of a layer's first convolution, or a dense layer's matrix.
struct Filters {
  std::string layer;
  /// (spatial..., inputs of one filter, filters)
  Tensor kernel;
  /// Its three inputs are a picture's colours, and whether blue comes first.
  bool in_colour = false;
  bool bgr = false;
};

/// Without a name, the first layer that has a kernel. Throws UsageError if the layer has none.
Filters filters(const Model& model, const std::string& layer = {});
/// For one of a job's layers; nothing if it has no kernel.
std::optional<Filters> filters(const Job& job, int layer);
/// Tells the same without reading the weights.
bool has_filters(const Job& job, int layer);

}  // namespace cnnscope
