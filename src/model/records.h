#pragma once

#include <span>

#include "cnnscope/model.h"
#include "cnnscope/predictions.h"
#include "core/json.h"

// What every JSON output says of a model in the same way.
namespace cnnscope {

inline void add_preprocessing(JsonRecord& record, const Preprocessing& scaling) {
  const auto short_numbers = [](std::span<const float> values) {
    auto list = JsonRecord::array();
    for (const float value : values) list.push_back(short_number(value));
    return list;
  };
  record["preprocess"] = scaling.name;
  record["preprocess_details"] = {{"mean", short_numbers(scaling.mean)},
                                  {"std", short_numbers(scaling.std)},
                                  {"bgr", scaling.bgr},
                                  {"reason", scaling.reason},
                                  {"guessed", scaling.guessed},
                                  {"order_guessed", scaling.order_guessed}};
  const Fit& fit = scaling.fit;
  if (fit.size.empty()) return;
  record["preprocess_details"].update(
      {{"fit", fit.name}, {"size", fit.size}, {"scaled", fit.scaled}, {"resize", fit.resize}});
}

/// The task, and the lists and values that go with it.
JsonRecord answer_record(const Answer& answer);

/// Layers that were left out of something, each with its reason.
template <class Layers>
JsonRecord skipped_records(const Layers& skipped) {
  auto list = JsonRecord::array();
  for (const auto& layer : skipped) {
    list.push_back({{"name", layer.name}, {"type", layer.type}, {"reason", layer.reason}});
  }
  return list;
}

}  // namespace cnnscope
