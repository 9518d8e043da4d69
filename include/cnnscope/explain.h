#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cnnscope/model.h"
#include "cnnscope/predictions.h"

// The way back from a layer to pixels, as numbers. figure.h draws them.
namespace cnnscope {

/// Hears of each step of a long call, on the calling thread. It may throw to stop the call.
using StepProgress = std::function<void(int64_t done, int64_t total)>;

/// auto, gradcam, hirescam, layercam, attention, rollout, gradient, guided, deconvnet, field and
/// maximize.
const std::vector<std::string>& explain_methods();

struct ExplainOptions {
  /// auto is HiResCAM for a box or a part of a map. For all else it is Grad-CAM, unless only that
  /// is all zero.
  std::string method = "auto";
  /// For the three CAMs, the layer whose maps are weighed, and for attention, the one whose weights
  /// are shown. For the other methods, the layer to start from; without one they start from the
  /// prediction.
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
  /// For maximize.
  int64_t steps = 160;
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
};

/// One value of a layer.
struct Unit {
  /// -1 for all channels together.
  int64_t channel = -1;
  Shape at;
  float activation = 0;
  /// Its receptive field, cut off at the input's edges.
  Region field;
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
  std::optional<double> score;
  /// The box, the region or the place that is explained, in the picture.
  std::optional<Detection> mark;
  /// Empty where a prediction is explained.
  std::vector<Unit> units;
  /// For `field`, the smallest region that holds 95% of the squared gradient along each axis.
  Region effective_field;

  /// Unscaled, in the shape of the model's input; for a CAM or rollout, (batch, the layer's
  /// positions...), and for attention, (batch, heads, positions...). Several units are stacked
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

  /// The method, the layer and the target, in one line of ASCII.
  std::string json() const;
};

/// All units share one forward pass, and plans are kept for the next call.
Explanation explain(const Job& job, const ExplainOptions& options = {});

/// The first map as it lies over the picture, from 0 to 1 and at the picture's own size. It is 0
/// where the model did not look. Throws UsageError for a map that is not known to lie in the
/// picture.
Tensor heat_map(const Explanation& explanation);

/// Whether the method gives a coarse map, which is laid over the picture.
bool is_overlay(std::string_view method);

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
