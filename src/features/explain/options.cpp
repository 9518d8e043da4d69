// Which of explain's options go together. None is ever ignored.

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"
#include "features/explain/methods.h"

namespace cnnscope {
namespace {

constexpr int64_t kMostSteps = 1'000'000;

void require(bool holds, std::string_view complaint) {
  if (!holds) fail<UsageError>("{}", complaint);
}

void check_ranges(const ExplainOptions& options) {
  require(std::ranges::all_of(options.channels, [](int64_t channel) { return channel >= 0; }),
          "channels are numbered from 0");
  require(options.box.value_or(0) >= 0, "boxes are numbered from 0");
  require(options.count.value_or(1) >= 1, "the count of channels must be at least 1");
  require(options.steps.value_or(1) >= 1 && options.steps.value_or(1) <= kMostSteps,
          "the number of steps must be from 1 to a million");
  require(options.smooth >= 0 && options.noise >= 0 && std::isfinite(options.noise),
          "the number of noisy copies and their noise must be 0 or more");
  require(options.patch.value_or(1) >= 1 && options.step.value_or(1) >= 1,
          "the patch and its step must be at least 1");
  const std::vector<float>& region = options.region;
  require(region.empty() || (region.size() == 4 && region[2] > region[0] && region[3] > region[1]),
          "a region is X0,Y0,X1,Y1 in the picture's pixels, from its top left to its bottom right");
}

/// For options that only some methods take.
void check_method_takes(const ExplainOptions& options, const Method& method) {
  const auto only = [&](bool is_given, bool is_taken, const char* name, std::string_view takers) {
    if (!is_given || is_taken) return;
    fail<UsageError>("{} can use {}. Leave it out, or choose another {}", takers, option(name),
                     option("method"));
  };
  const bool occludes = method.name == "occlusion";
  only(!options.layer.empty(), method.layer != Method::LayerUse::none, "layer",
       "no method that works on the input alone");
  only(options.smooth != 0, method.smooths, "smooth", "only methods that take one gradient");
  only(options.steps.has_value(), method.steps > 0, "steps", "only maximize, integrated and rise");
  only(options.patch.has_value(), occludes, "patch", "only occlusion");
  only(options.step.has_value(), occludes, "step", "only occlusion");
  only(static_cast<bool>(options.rise_masks), method.name == "rise", "rise_masks", "only rise");
  only(options.like.has_value(), !method.shows_attention(), "like",
       "neither attention nor rollout");
  only(!options.scores.empty(), !method.shows_attention(), "scores",
       "neither attention nor rollout");
  require(!options.rise_masks || !options.steps, "give rise its masks or their number, not both");
  require(
      options.noise == ExplainOptions().noise || options.smooth > 0,
      "the noise is for SmoothGrad. Give the number of noisy copies too, with " + option("smooth"));
}

/// For options that say what is explained.
void check_target(const ExplainOptions& options, const Method& method) {
  const bool is_field = method.name == "field";
  const bool has_layer = !options.layer.empty();
  const bool has_channels = !options.channels.empty();
  const bool has_class = options.class_index || options.class_name;
  const bool has_region = !options.region.empty();
  if (is_field || (method.layer == Method::LayerUse::start && has_layer)) {
    require(!has_class,
            "this method explains a layer or a class, not both. Choose a channel of the layer");
    require(!options.box && !options.threshold && !options.like && !has_region &&
                (!has_layer || options.scores.empty()),
            "this method explains a layer or the model's prediction, not both");
    require(!has_layer || options.labels == LabelSource(),
            "labels name classes, and this explains a layer. Leave them out");
    require(!options.score, "only the map of a prediction can be scored, and this is of a layer");
  } else {
    require(!has_channels && (!options.count || method.name == "channels"),
            method.layer == Method::LayerUse::maps
                ? "a CAM weighs all channels. Choose a class instead"
                : "channels belong to a layer. Name it, or choose a class instead");
  }
  require(!options.score || !is_one_of(method.name, "maximize channels"),
          "maximize and channels give no single map of a prediction, so they cannot be scored");
  require(!options.class_index || !options.class_name, "give a class's number or name, not both");
  require(!has_channels || !options.count, "give channels or a count of them, not both");
  require(!is_field || (options.channels.size() <= 1 && !options.count),
          "a receptive field is measured for one channel, or for all together");
  require(options.at.size() <= 1 || options.at.size() == options.channels.size(),
          "give one position, or one for each channel");
  require(!has_region || options.at.empty(), "give a region or a position, not both");
  require(!options.box || (!has_class && !has_region),
          "a box has its own class and region. Choose it by its number or by those, not both");
  require(!options.like || (!has_class && !has_region && options.at.empty()),
          "an embedding is compared as a whole. Leave out the class, region or position");
}

}  // namespace

void check_options(const ExplainOptions& options) {
  const Method& method = method_named(options.method);
  check_ranges(options);
  check_method_takes(options, method);
  check_target(options, method);
}

}  // namespace cnnscope
