#include "model/records.h"

#include <cmath>

namespace cnnscope {
namespace {

/// An embedding is given whole, and a map is not.
constexpr int64_t kMostValuesInJson = 8192;

JsonRecord class_record(int64_t index, const std::string& label, const char* key, double number) {
  return {{"class", index},
          {"label", text_or_null(label)},
          {key, short_number(static_cast<float>(number))}};
}

JsonRecord detection_records(std::span<const Detection> found, const char* key, size_t numbers) {
  JsonRecord list = JsonRecord::array();
  for (const Detection& each : found) {
    JsonRecord& record =
        list.emplace_back(class_record(each.index, each.label, "score", each.score));
    for (size_t i = 0; i < numbers; ++i) record[key].push_back(std::round(100 * each.box[i]) / 100);
  }
  return list;
}

}  // namespace

JsonRecord answer_record(const Answer& answer) {
  JsonRecord record = {{"task", answer.task},
                       {"classes", JsonRecord::array()},
                       {"boxes", detection_records(answer.boxes, "box", 4)}};
  for (const Predictions& output : answer.classes) {
    for (const Prediction& each : output.top) {
      record["classes"]
          .emplace_back(class_record(each.index, each.label, "probability", each.probability))
          .update({{"layer", output.layer}, {"guessed", output.guessed}});
    }
  }
  if (answer.has_undecoded_boxes) record["places"] = detection_records(answer.places, "at", 2);
  for (const ClassArea& area : answer.areas)
    record["areas"].push_back(class_record(area.index, area.label, "share", area.share));
  for (const OutputValues& output : answer.values) {
    JsonRecord& entry = record["values"].emplace_back(
        JsonRecord{{"layer", output.layer}, {"shape", output.values.shape()}});
    if (output.values.size() > kMostValuesInJson) continue;
    for (const float value : output.values.values())
      entry["values"].push_back(std::isfinite(value) ? short_number(value) : JsonRecord());
  }
  return record;
}

}  // namespace cnnscope
