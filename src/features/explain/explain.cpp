#include "cnnscope/explain.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/json.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/explain/methods.h"
#include "model/backdrop.h"
#include "model/explain_context.h"

namespace cnnscope {
namespace {

void note_oddities(const ExplainContext& context, const ExplainOptions& options,
                   Explanation& result) {
  result.all_zero = is_all_zero(result.values);
  if (result.all_zero) {
    result.notes.push_back(
        {options.method == "auto" || options.method.find("cam") != std::string::npos
             ? "the map is all zero: no position of this layer gives evidence for the target"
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
    if (!method.is_overlay()) found.placement = over_whole_input(size, size);
    if (options.score) {
      found.score = measure_faithfulness(request, found);
      found.notes.push_back({"score: " + found.score->describe() +
                             ". A good map has the lower deletion and the higher insertion"});
    }
    return found;
  });
  result.backdrop = context.backdrop();
  if (scores && scores->output && options.scores.empty() && !method.shows_attention() &&
      context.graph.outputs.empty()) {
    result.stands_in = true;
    result.notes.push_back(
        {"the model's outputs cannot be computed, so the last layer that can be is explained "
         "instead"});
  }
  if (job.inputs().size() > 1) {
    result.notes.push_back(
        {fmt::format("input: '{}'", context.graph.inputs[context.input.number].name)});
  }
  note_oddities(context, options, result);
  return result;
}

}  // namespace cnnscope
