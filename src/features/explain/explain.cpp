#include "cnnscope/explain.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/json.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/explain/methods.h"
#include "model/explain_context.h"

namespace cnnscope {
namespace {

bool shows_attention(const ExplainOptions& options) {
  return options.method == "attention" || options.method == "rollout";
}

constexpr int64_t kMostSteps = 1'000'000;

/// No option is ever ignored.
void check_options(const ExplainOptions& options) {
  const auto require = [](bool holds, std::string_view complaint) {
    if (!holds) fail<UsageError>("{}", complaint);
  };
  const Method& method = method_named(options.method);
  const bool is_field = options.method == "field";
  const bool has_channels = !options.channels.empty();
  const bool from_layer =
      is_field || (method.layer == Method::LayerUse::start && !options.layer.empty());
  require(method.layer != Method::LayerUse::none || options.layer.empty(),
          "this method works on the input, and takes no layer");
  require(from_layer || (!has_channels && (!options.count || options.method == "channels")),
          method.layer == Method::LayerUse::maps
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
  require(options.count.value_or(1) >= 1 && options.steps.value_or(1) >= 1 &&
              options.steps.value_or(1) <= kMostSteps,
          "the count and the steps must be at least 1, and the steps at most a million");
  require(options.smooth >= 0 && options.noise >= 0 && std::isfinite(options.noise),
          "the number of noisy copies and their noise must be 0 or more");
  require(options.smooth == 0 || method.smooths,
          "only a gradient can be smoothed, so there is nothing to smooth over");
  require((!options.patch && !options.step) || options.method == "occlusion",
          "only occlusion has a patch and its step");
  require(options.patch.value_or(1) >= 1 && options.step.value_or(1) >= 1,
          "the patch and its step must be at least 1");
  require(!options.rise_masks || (options.method == "rise" && !options.steps),
          "only rise takes masks, and they are its steps");
  require(!options.score || (!from_layer && !is_one_of(options.method, "maximize channels")),
          "only one map of a prediction can be scored");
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
  require(!shows_attention(options) || (!options.like && options.scores.empty()),
          "attention is shown as it is, for a position, a box or the class token");
  const ExplainOptions usual;
  require(!options.steps || method.steps > 0,
          "only maximize takes steps, as do integrated and rise");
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
        {options.method == "auto" || options.method.find("cam") != std::string::npos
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
  if (method_named(result.method).is_overlay() && result.placement.grid.empty()) {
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

std::string Explanation::json(const std::filesystem::path& input) const {
  JsonRecord record = {{"input", input.string()},
                       {"method", method},
                       {"layer", layer},
                       {"module", module.empty() ? layer : module},
                       {"grid", placement.grid},
                       {"target", target},
                       {"class", class_index ? JsonRecord(*class_index) : JsonRecord()},
                       {"confidence", confidence ? JsonRecord(*confidence) : JsonRecord()},
                       {"box", mark ? JsonRecord(mark->box) : JsonRecord()},
                       {"all_zero", all_zero}};
  for (const Unit& unit : method == "channels" ? units : std::vector<Unit>())
    record["channels"].push_back(
        {{"channel", unit.channel}, {"drop", short_number(unit.activation)}});
  if (score) {
    record["score"] = {{"deletion", score->deletion},
                       {"insertion", score->insertion},
                       {"random_deletion", score->random_deletion},
                       {"random_insertion", score->random_insertion}};
  }
  return json_line(record, /*in_ascii=*/true);
}

Explanation explain(const Job& job, const ExplainOptions& options) {
  check_options(options);
  const ThreadScope threads(job.threads());
  const ExplainContext context(job, options.input);
  const Layer* layer = options.layer.empty() ? nullptr : &context.feed.layer(options.layer);
  std::optional<Scores> scores;
  const Method& method = method_named(options.method);
  if (!layer || method.layer != Method::LayerUse::start) scores.emplace(context, options);
  Explanation result = within(context.feed.name(), [&] {
    const ExplainRequest request{context, options, layer, scores ? &*scores : nullptr};
    if (layer) context.check_reaches(*layer);
    Explanation found = method.run(request);
    if (found.method.empty()) found.method = options.method;
    const Shape& size = context.input.layout.extents;
    if (!method.is_overlay())
      found.placement = {size, std::vector<Affine>(size.size()), {Shape(size.size(), 0), size}};
    if (options.score) {
      found.score = measure_faithfulness(request, found);
      found.notes.push_back({"score: " + found.score->describe() +
                             ". A good map has the lower deletion and the higher insertion"});
    }
    return found;
  });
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
