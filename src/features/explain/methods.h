#pragma once

#include <string_view>

#include "features/explain/target.h"

// Each method fills in an Explanation but for its backdrop.
namespace cnnscope {

/// A request with its names looked up.
struct ExplainRequest {
  const ExplainContext& context;
  const ExplainOptions& options;
  /// Null where none was named.
  const Layer* layer;
  /// Null where the method starts from the layer.
  const Scores* scores;

  int64_t steps() const;
  /// Tells options.progress, if there is one.
  void report(int64_t done, int64_t total) const {
    if (options.progress) options.progress(done, total);
  }
};

/// One row of the table of methods.
struct Method {
  /// What it does with a layer that is named.
  enum class LayerUse { maps, start, none };

  std::string_view name;
  std::string_view title;
  Explanation (*run)(const ExplainRequest&);
  LayerUse layer;
  /// What its heat means, if its maps are laid over the picture.
  std::string_view heat;
  /// It can be averaged over noisy copies.
  bool smooths = false;
  /// The default, if it takes steps.
  int64_t steps = 0;

  bool is_overlay() const { return !heat.empty(); }
  bool shows_attention() const { return name == "attention" || name == "rollout"; }
};

/// Throws UsageError for an unknown name.
const Method& method_named(std::string_view name);
/// Throws UsageError for options that make no sense, or that the method would ignore.
void check_options(const ExplainOptions& options);

// In cams.cpp.
Explanation gradient_cam(const ExplainRequest& request);
Explanation eigen_cam(const ExplainRequest& request);
Explanation score_cam(const ExplainRequest& request);
Explanation ablation_cam(const ExplainRequest& request);
Explanation rank_channels(const ExplainRequest& request);

// In attention.cpp.
/// Each head's weights for one query, after their mean.
Explanation attention_heads(const ExplainRequest& request);
/// Abnar and Zuidema, 2020.
Explanation attention_rollout(const ExplainRequest& request);

// In attribution.cpp.
/// gradient, guided and deconvnet.
Explanation project_to_input(const ExplainRequest& request);
/// Sundararajan and others, 2017.
Explanation integrate_gradients(const ExplainRequest& request);
/// The effective receptive field (Luo and others, 2016).
Explanation measure_field(const ExplainRequest& request);

// In maximize.cpp.
Explanation maximize(const ExplainRequest& request);

// In perturbation.cpp.
Explanation occlude(const ExplainRequest& request);
/// Petsiuk and others, 2018, as are the areas.
Explanation rise(const ExplainRequest& request);
Faithfulness measure_faithfulness(const ExplainRequest& request, const Explanation& explanation);

/// A pass that is prepared for as many runs as SmoothGrad, or the caller, will make.
std::shared_ptr<const BackwardPass> pass_for(const ExplainRequest& request, BackwardRequest way,
                                             bool runs_often);
/// measure(trace, i) for each i below `count`: on the input itself, or with SmoothGrad the mean
/// over noisy copies.
std::vector<Tensor> smoothed(
    const ExplainRequest& request, const BackwardPass& pass, BackwardPass::Trace trace,
    int64_t count, const std::function<Tensor(const BackwardPass::Trace&, int64_t)>& measure);

bool is_all_zero(const Tensor& map);
/// A layer in a note: its name, and its module if it has one.
std::string layer_in_note(const Layer& layer);

}  // namespace cnnscope
