#pragma once

#include <nlohmann/json_fwd.hpp>

#include "model/stated.h"

// Each throws Error, or nlohmann's exception, for what it does not understand.
namespace cnnscope {

/// The input for training, and then that for testing if it is another. None unless it is timm's.
std::vector<StatedInput> timm_inputs(const nlohmann::json& config);
StatedInput transformers_input(const nlohmann::json& config);
/// Nothing unless Ultralytics wrote the file.
std::optional<StatedInput> ultralytics_input(const std::map<std::string, std::string>& metadata);
/// As a JSON list or dictionary. Empty where config.json names no classes.
std::string stated_class_names(const nlohmann::json& config);

}  // namespace cnnscope
