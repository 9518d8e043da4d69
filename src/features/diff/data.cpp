// A diff as JSON.
#include <cmath>

#include "cnnscope/diff.h"
#include "model/records.h"

namespace cnnscope {
namespace {

/// Numbers that are not finite become null.
JsonRecord pair_record(const LayerPair& pair) {
  const Discrepancy& found = pair.discrepancy;
  JsonRecord record;
  record["a"] = pair.a.name;
  record["b"] = pair.b.name;
  record["agrees"] = pair.agrees;
  record["error"] = found.error;
  if (pair.rescaled_error) record["rescaled_error"] = *pair.rescaled_error;
  record["error_before"] = pair.error_before;
  record["largest_difference"] = found.comparable ? found.largest : NAN;
  record["peak"] = found.comparable ? found.peak : NAN;
  record["not_finite"] = found.not_finite;
  record["comparable"] = found.comparable;
  record["output"] = pair.is_output;
  record["type_a"] = pair.a.type;
  record["type_b"] = pair.b.type;
  record["shape_a"] = pair.a.shape;
  record["shape_b"] = pair.b.shape;
  return record;
}

JsonRecord culprit_record(const Culprit& culprit) {
  return {{"layer", culprit.layer.name},
          {"effect", culprit.effect},
          {"error", culprit.error},
          {"cause", text_or_null(culprit.cause)},
          {"evidence", text_or_null(culprit.evidence)},
          {"layers", culprit.layers}};
}

}  // namespace

std::string Diff::json() const {
  const auto name_at = [&](const std::optional<size_t>& place) {
    return place ? JsonRecord(pairs[*place].a.name) : JsonRecord();
  };
  JsonRecord record;
  record["agreement"] = agreement ? JsonRecord(agreement->share) : JsonRecord();
  record["task"] = agreement ? JsonRecord(agreement->task) : JsonRecord();
  record["inputs"] = agreement ? JsonRecord(agreement->inputs) : JsonRecord();
  record["differing"] = agreement ? agreement->differing : std::vector<std::string>();
  record["culprits"] = JsonRecord::array();
  for (const Culprit& culprit : culprits) record["culprits"].push_back(culprit_record(culprit));
  record["trial_inputs"] = trial_inputs;
  record["picture"] = text_or_null(picture);
  record["failures"] = failures;
  record["first_difference"] = name_at(first_difference);
  record["suspects"]["a"] = a.suspects;
  record["suspects"]["b"] = b.suspects;
  record["clues"] = clues;
  record["largest_jump"] = name_at(largest_jump);
  record["tolerance"] = tolerance;
  add_preprocessing(record, preprocessing);
  record["a"] = a.name;
  record["b"] = b.name;
  for (const LayerPair& pair : pairs) record["pairs"].push_back(pair_record(pair));
  record["unpaired"]["a"] = skipped_records(a.unpaired);
  record["unpaired"]["b"] = skipped_records(b.unpaired);
  record["skipped"]["a"] = skipped_records(a.skipped);
  record["skipped"]["b"] = skipped_records(b.skipped);
  return json_for_terminal(record);
}

}  // namespace cnnscope
