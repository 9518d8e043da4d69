#include "cnnscope/explain.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/json.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/explain/attribution.h"
#include "model/explain_context.h"

namespace cnnscope {
namespace {

bool weighs_maps(const ExplainOptions& options) {
  return options.method == "auto" || options.method.ends_with("cam");
}

bool shows_attention(const ExplainOptions& options) {
  return options.method == "attention" || options.method == "rollout";
}

/// No option is ever ignored.
void check_options(const ExplainOptions& options) {
  const auto require = [](bool holds, std::string_view complaint) {
    if (!holds) fail<UsageError>("{}", complaint);
  };
  if (std::ranges::count(explain_methods(), options.method) == 0) {
    fail<UsageError>("there is no method '{}'{}", options.method,
                     suggestion(options.method, explain_methods()));
  }
  const bool is_field = options.method == "field";
  const bool has_channels = !options.channels.empty();
  const bool from_layer = is_field || (!is_overlay(options.method) && !options.layer.empty());
  require(from_layer || (!has_channels && !options.count),
          is_overlay(options.method)
              ? "a CAM weighs all channels. Choose a class instead"
              : "channels belong to a layer. Name it, or choose a class instead");
  require(!options.class_index || !options.class_name, "give a class's number or name, not both");
  require(
      !from_layer || (!options.class_index && !options.class_name),
      "this method starts from a layer or from a class, not both. Choose a channel of the layer");
  require(!from_layer || options.layer.empty() || options.scores.empty(),
          "this method starts from a layer or from the scores, not both");
  require(!has_channels || !options.count, "give channels or a count of them, not both");
  require(!is_field || (options.channels.size() <= 1 && !options.count),
          "a field is measured for one channel, or for all together");
  require(std::ranges::all_of(options.channels, [](int64_t channel) { return channel >= 0; }),
          "channels count from 0");
  require(options.at.size() <= 1 || options.at.size() == options.channels.size(),
          "give one position, or one for each channel");
  require(options.count.value_or(1) >= 1 && options.steps >= 1,
          "the count and the steps must be at least 1");
  require(options.smooth >= 0 && options.noise >= 0 && std::isfinite(options.noise),
          "the number of noisy copies and their noise must be 0 or more");
  require(options.smooth == 0 || options.method != "maximize",
          "maximize makes its own picture, so there is nothing to smooth over");
  const bool has_class = options.class_index || options.class_name;
  const std::vector<float>& region = options.region;
  require(region.empty() || (region.size() == 4 && region[2] > region[0] && region[3] > region[1]),
          "a region is X0,Y0,X1,Y1 in the picture's pixels, from its top left to its bottom right");
  require(!from_layer || !(options.box || options.threshold || options.like || !region.empty()),
          "this method starts from a layer or from the prediction, not both");
  require(region.empty() || options.at.empty(), "give a region or a position, not both");
  require(!options.box || (*options.box >= 0 && !has_class && region.empty()),
          "a box counts from 0, and has its own class and region");
  require(!options.like || (!has_class && region.empty() && options.at.empty()),
          "an embedding is compared whole, with no class, region or position");
  require(
      !shows_attention(options) || (options.smooth == 0 && !options.like && options.scores.empty()),
      "attention is shown as it is, for a position, a box or the class token");
  const ExplainOptions usual;
  require(options.steps == usual.steps || options.method == "maximize",
          "only maximize takes steps");
  require(options.noise == usual.noise || options.smooth > 0,
          "the noise is SmoothGrad's. Give the number of noisy copies too");
  require(options.labels == LabelSource() || !from_layer || options.layer.empty(),
          "labels name classes, and this starts from a layer. Leave them out");
}

void note_oddities(const ExplainContext& context, const ExplainOptions& options,
                   Explanation& result) {
  result.all_zero = is_all_zero(result.values);
  if (result.all_zero) {
    result.notes.push_back(
        {weighs_maps(options)
             ? "the map is all zero: no position of this layer speaks for the target"
             : "the map is all zero: no signal from the target reaches the input"});
  } else if (const int64_t blank = std::ranges::count_if(result.maps, is_all_zero)) {
    result.notes.push_back(
        {fmt::format("{} of the {} maps are all zero", blank, result.maps.size())});
  }
  const int64_t odd = std::ranges::count_if(result.values.values(),
                                            [](float value) { return !std::isfinite(value); });
  if (odd > 0)
    result.notes.push_back({fmt::format("{} values are not finite, and are drawn as 0", odd)});
  if (is_overlay(result.method) && result.placement.grid.empty()) {
    result.notes.push_back(
        {"this layer's positions are not known to lie in the input, so the map is drawn beside "
         "it"});
  }
  if (context.input.layout.batch > 1) {
    result.notes.push_back({fmt::format(
        "each of the batch's {} items is explained; the notes and the picture are of the first",
        context.input.layout.batch)});
  }
}

}  // namespace

const std::vector<std::string>& explain_methods() {
  static const std::vector<std::string> methods = {"auto",      "gradcam", "hirescam", "layercam",
                                                   "attention", "rollout", "gradient", "guided",
                                                   "deconvnet", "field",   "maximize"};
  return methods;
}

std::string Explanation::json() const {
  const JsonRecord record = {{"method", method},
                             {"layer", layer},
                             {"module", module.empty() ? layer : module},
                             {"grid", placement.grid},
                             {"target", target},
                             {"class", class_index ? JsonRecord(*class_index) : JsonRecord()},
                             {"score", score ? JsonRecord(*score) : JsonRecord()},
                             {"box", mark ? JsonRecord(mark->box) : JsonRecord()},
                             {"all_zero", all_zero}};
  return json_line(record, /*in_ascii=*/true);
}

bool is_overlay(std::string_view method) {
  return method.ends_with("cam") || is_one_of(method, "auto attention rollout");
}

Explanation explain(const Job& job, const ExplainOptions& options) {
  check_options(options);
  const ThreadScope threads(job.threads());
  const ExplainContext context(job, options.input);
  const Layer* layer = options.layer.empty() ? nullptr : &context.feed.layer(options.layer);
  std::optional<Scores> scores;
  if (!layer || is_overlay(options.method)) scores.emplace(context, options);
  Explanation result = within(context.feed.name(), [&] {
    const ExplainRequest request{context, options, layer, scores ? &*scores : nullptr};
    if (layer) context.check_reaches(*layer);
    if (weighs_maps(options)) return class_activation_map(request);
    if (options.method == "attention") return attention_heads(request);
    if (options.method == "rollout") return attention_rollout(request);
    if (options.method == "field") return measure_field(request);
    return options.method == "maximize" ? maximize(request) : project_to_input(request);
  });
  if (result.method.empty()) result.method = options.method;
  const Shape& size = context.input.layout.extents;
  if (!is_overlay(result.method))
    result.placement = {size, std::vector<Affine>(size.size()), {Shape(size.size(), 0), size}};
  result.backdrop = context.backdrop();
  if (scores && scores->output && options.scores.empty() && !shows_attention(options) &&
      context.graph.outputs.empty()) {
    result.stands_in = true;
    result.notes.push_back({"no output can be computed, so the last layer that can stands in"});
  }
  if (job.inputs().size() > 1) {
    result.notes.push_back(
        {fmt::format("input: '{}'", context.graph.inputs[context.input.number].name)});
  }
  note_oddities(context, options, result);
  return result;
}

}  // namespace cnnscope
