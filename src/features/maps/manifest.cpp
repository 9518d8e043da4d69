#include <fmt/format.h>

#include "features/maps/pages.h"
#include "model/records.h"

namespace cnnscope {
namespace {

JsonRecord manifest_start(const Model& model) {
  return {
      {"generator", "cnnscope"}, {"version", CNNSCOPE_VERSION}, {"model", model.path().string()}};
}

JsonRecord describe_layer(const DrawnLayer& drawn) {
  const SheetFacts& facts = drawn.facts;
  JsonRecord entry = {{"name", drawn.layer.name},
                      {"module", drawn.layer.readable_name()},
                      {"type", drawn.layer.type},
                      {"shape", drawn.layer.shape},
                      {"channel_axis", drawn.layer.channel_axis},
                      {"file", drawn.file},
                      {"min", short_number(facts.lowest)},
                      {"max", short_number(facts.highest)},
                      {"dead", facts.dead.size()},
                      {"constant", facts.constant.size()},
                      {"dead_channels", facts.dead},
                      {"constant_channels", facts.constant},
                      {"nan", facts.nans},
                      {"infinite", facts.infinities}};
  if (!drawn.filters_file.empty()) entry["filters"] = drawn.filters_file;
  if (facts.columns > 0) entry["columns"] = facts.columns;
  if (!facts.channels.empty()) entry["channels"] = facts.channels;
  if (facts.slices > 0) entry["slice"] = facts.slice;
  return entry;
}

JsonRecord describe_predictions(const MapsResult& result) {
  JsonRecord list = JsonRecord::array();
  for (const Predictions& predictions : result.predictions) {
    for (const Prediction& each : predictions.top) {
      list.push_back({{"layer", predictions.layer},
                      {"class", each.index},
                      {"label", text_or_null(each.label)},
                      {"label_assumed", predictions.assumption.has_value()},
                      {"probability", short_number(static_cast<float>(each.probability))},
                      {"from_logits", predictions.from_logits},
                      {"guessed", predictions.guessed}});
    }
  }
  return list;
}

/// A line for each field, and for each entry of a list of records.
std::string manifest_text(const JsonRecord& manifest) {
  std::string text;
  for (const auto& [key, value] : manifest.items()) {
    text += fmt::format("{}\n  \"{}\": ", text.empty() ? '{' : ',', key);
    if (!value.is_array() || value.empty()) {
      text += json_line(value);
      continue;
    }
    for (const JsonRecord& entry : value)
      text += (&entry == &value[0] ? "[\n    " : ",\n    ") + json_line(entry);
    text += "\n  ]";
  }
  return text + "\n}\n";
}

}  // namespace

std::string run_manifest(const Model& model, const MapsResult& result,
                         const SheetOptions& options) {
  JsonRecord manifest = manifest_start(model);
  const DrawnLayer* broken = result.first_non_finite();
  manifest["input"] = result.input.string();
  add_preprocessing(manifest, result.preprocessing);
  manifest["sheets"] = {{"layout", options.layout},
                        {"normalize", options.normalize},
                        {"cmap", options.cmap},
                        {"bare", options.bare},
                        {"item", options.item}};
  manifest["predictions"] = describe_predictions(result);
  manifest["answer"] = result.answer ? answer_record(*result.answer) : JsonRecord();
  manifest["first_non_finite"] = broken ? JsonRecord(broken->layer.name) : JsonRecord();
  manifest["skipped"] = skipped_records(result.skipped);
  JsonRecord& layers = manifest["layers"] = JsonRecord::array();
  for (const DrawnLayer& drawn : result.layers) layers.push_back(describe_layer(drawn));
  return manifest_text(manifest);
}

std::string collection_manifest(const Model& model, std::span<const MapsResult> results) {
  JsonRecord manifest = manifest_start(model);
  JsonRecord& pictures = manifest["pictures"] = JsonRecord::array();
  for (const MapsResult& result : results) {
    JsonRecord& entry = pictures.emplace_back(JsonRecord{{"input", result.input.string()}});
    if (result.failure.empty()) {
      entry["folder"] = result.folder.filename().string();
      entry["predictions"] = describe_predictions(result);
    } else {
      entry["error"] = result.failure;
    }
  }
  return manifest_text(manifest);
}

}  // namespace cnnscope
