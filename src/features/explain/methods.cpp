#include "features/explain/methods.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace cnnscope {
namespace {

using Use = Method::LayerUse;
constexpr std::string_view kEvidence = "evidence for the target";
constexpr std::string_view kAttended = "share of the attention";

constexpr Method kMethods[] = {
    {"auto", "", gradient_cam, Use::maps, kEvidence, true},
    {"gradcam", "Grad-CAM", gradient_cam, Use::maps, kEvidence, true},
    {"gradcam++", "Grad-CAM++", gradient_cam, Use::maps, kEvidence, true},
    {"hirescam", "HiResCAM", gradient_cam, Use::maps, kEvidence, true},
    {"layercam", "LayerCAM", gradient_cam, Use::maps, kEvidence, true},
    {"eigencam", "Eigen-CAM", eigen_cam, Use::maps, "the first principal component"},
    {"scorecam", "Score-CAM", score_cam, Use::maps, kEvidence},
    {"ablationcam", "Ablation-CAM", ablation_cam, Use::maps, kEvidence},
    {"channels", "Channels", rank_channels, Use::maps, "each channel's own values"},
    {"attention", "Attention", attention_heads, Use::maps, kAttended},
    {"rollout", "Attention rollout", attention_rollout, Use::maps, kAttended},
    {"occlusion", "Occlusion", occlude, Use::none, "what the target loses without it"},
    {"rise", "RISE", rise, Use::none, kEvidence, false, 2000},
    {"integrated", "Integrated gradients", integrate_gradients, Use::none, "", false, 50},
    {"gradient", "Gradient", project_to_input, Use::start, "", true},
    {"guided", "Guided backpropagation", project_to_input, Use::start, "", true},
    {"deconvnet", "Deconvnet", project_to_input, Use::start, "", true},
    {"field", "Receptive field", measure_field, Use::start, "", true},
    {"maximize", "What excites it most", maximize, Use::start, "", false, 160},
};

}  // namespace

const std::vector<std::string>& explain_methods() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all;
    for (const Method& method : kMethods) all.emplace_back(method.name);
    return all;
  }();
  return names;
}

const Method& method_named(std::string_view name) {
  const auto* found = std::ranges::find(kMethods, name, &Method::name);
  if (found == std::end(kMethods)) {
    const std::string nearest = suggestion(name, explain_methods());
    fail<UsageError>(
        "there is no method '{}'{}", name,
        nearest.empty() ? ". Choose from " + first_few(explain_methods(), 99) : nearest);
  }
  return *found;
}

int64_t ExplainRequest::steps() const {
  return options.steps.value_or(method_named(options.method).steps);
}

bool is_all_zero(const Tensor& map) {
  return std::ranges::all_of(map.values(), [](float value) { return value == 0; });
}

std::string layer_in_note(const Layer& layer) {
  const bool has_own = !layer.module.empty() && layer.module != layer.name;
  return has_own ? fmt::format("{} ('{}')", layer.module, layer.name)
                 : fmt::format("'{}'", layer.name);
}

}  // namespace cnnscope
