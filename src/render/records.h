#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <span>

#include "cnnscope/model.h"

// What every JSON output writes in the same way.
namespace cnnscope {

/// Without the digits that widening to double would add.
inline nlohmann::ordered_json short_number(float value) {
  return nlohmann::ordered_json::parse(fmt::format("{}", value), nullptr, false);
}

inline void add_preprocessing(nlohmann::ordered_json& record, const Preprocessing& scaling) {
  const auto short_numbers = [](std::span<const float> values) {
    auto list = nlohmann::ordered_json::array();
    for (const float value : values) list.push_back(short_number(value));
    return list;
  };
  record["preprocess"] = scaling.name;
  record["preprocess_details"] = {{"mean", short_numbers(scaling.mean)},
                                  {"std", short_numbers(scaling.std)},
                                  {"bgr", scaling.bgr},
                                  {"reason", scaling.reason},
                                  {"guessed", scaling.guessed}};
}

inline nlohmann::ordered_json skipped_records(std::span<const Skipped> skipped) {
  auto list = nlohmann::ordered_json::array();
  for (const Skipped& layer : skipped) {
    list.push_back({{"name", layer.name}, {"type", layer.type}, {"reason", layer.reason}});
  }
  return list;
}

}  // namespace cnnscope
