// A summary as JSON and as comma-separated values.
#include <fmt/format.h>

#include <cmath>

#include "cnnscope/summary.h"
#include "model/records.h"
#include "render/table_text.h"

namespace cnnscope {
namespace {

/// 16, not 16.0.
JsonRecord plain_number(double value) {
  const bool whole = value == std::trunc(value) && std::abs(value) < 1e18;
  return whole ? JsonRecord(static_cast<int64_t>(value)) : JsonRecord(value);
}

JsonRecord field_record(const ReceptiveField& field) {
  JsonRecord strides = JsonRecord::array();
  for (const double stride : field.stride) strides.push_back(plain_number(stride));
  JsonRecord record;
  record["size"] = field.size;
  record["stride"] = std::move(strides);
  record["padding"] = field.padding;
  record["whole_input"] = field.whole_input;
  record["upper_bound"] = field.upper_bound;
  record["input"] = field.input;
  return record;
}

JsonRecord layer_record(const LayerSummary& layer) {
  JsonRecord record;
  record["name"] = layer.name;
  record["module"] = layer.module.empty() ? layer.name : layer.module;
  record["type"] = layer.type;
  record["shape"] = layer.shape;
  if (!layer.grid.empty()) record["grid"] = layer.grid;
  record["params"] = layer.params;
  record["macs"] = layer.macs;
  record["activation_bytes"] = layer.activation_bytes;
  record["receptive_field"] =
      layer.receptive_field ? field_record(*layer.receptive_field) : JsonRecord();
  if (!layer.shares_weights_with.empty()) record["shares_weights_with"] = layer.shares_weights_with;
  if (const auto& saving = layer.saving) {
    record["saving"] = {{"kind", saving->kind},
                        {"standard_params", plain_number(saving->standard_params)},
                        {"standard_macs", plain_number(saving->standard_macs)},
                        {"factor", saving->factor}};
  }
  if (const auto& time = layer.time) {
    record["time"] = {{"seconds", time->seconds},
                      {"fused_into", text_or_null(time->fused_into)},
                      {"bound", text_or_null(time->bound)},
                      {"share_of_limit", time->share_of_limit}};
  }
  return record;
}

std::string csv_cell(const JsonRecord& value) {
  if (value.is_null()) return "";
  if (value.is_string()) return csv_text(value.get_ref<const std::string&>(), Quoting::always);
  if (!value.is_array()) return value.dump();
  std::string extents;
  for (const JsonRecord& extent : value) extents += (extents.empty() ? "" : "x") + extent.dump();
  return csv_text(extents, Quoting::always);
}

}  // namespace

std::string Summary::json() const {
  JsonRecord record;
  record["model"] = model;
  record["format"] = format;
  record["inputs"] = JsonRecord::array();
  for (const LayerInfo& input : inputs) {
    record["inputs"].push_back({{"name", input.name}, {"shape", input.shape}});
  }
  record["params"] = params;
  record["trainable_params"] = trainable_params;
  record["non_trainable_params"] = params - trainable_params;
  record["macs"] = macs;
  record["activation_bytes"] = activation_bytes;
  add_preprocessing(record, preprocessing);
  if (profile) {
    record["profile"] = {{"seconds", profile->seconds},
                         {"threads", profile->threads},
                         {"flops", profile->flops},
                         {"bytes_per_second", profile->bytes_per_second}};
  }
  record["skipped"] = skipped_records(skipped);
  JsonRecord& rows = record["layers"] = JsonRecord::array();
  for (const LayerSummary& layer : layers) rows.push_back(layer_record(layer));
  return json_for_terminal(record);
}

std::string Summary::csv() const {
  // A column is a key of a layer's JSON record, or two keys, one inside the other.
  using Keys = std::pair<std::string, std::string>;
  std::vector<Keys> columns;
  const auto add = [&](const char* outer, std::initializer_list<const char*> keys) {
    for (const char* key : keys) columns.emplace_back(outer, key);
  };
  add("", {"name", "type", "shape", "params", "macs", "activation_bytes"});
  add("receptive_field", {"size", "stride", "padding", "whole_input", "upper_bound"});
  add("saving", {"kind", "standard_params", "standard_macs", "factor"});
  if (profile) add("time", {"seconds", "fused_into", "bound", "share_of_limit"});

  std::string text;
  for (const auto& [outer, key] : columns) {
    text += fmt::format("{}{}{},", outer, outer.empty() ? "" : "_", key);
  }
  text.back() = '\n';
  for (const LayerSummary& layer : layers) {
    JsonRecord record = layer_record(layer);
    for (const auto& [outer, key] : columns) {
      text += csv_cell((outer.empty() ? record : record[outer])[key]) + ",";
    }
    text.back() = '\n';
  }
  return text;
}

}  // namespace cnnscope
