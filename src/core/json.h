#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

// How every JSON output is written. Names from files need not be valid UTF-8.
// Nothing here is inline, as each copy of nlohmann's writer or parser takes long to compile.
namespace cnnscope {

/// It keeps its keys in the order in which they were set.
using JsonRecord = nlohmann::ordered_json;

std::string json_line(const nlohmann::json& json, bool in_ascii = false);
std::string json_line(const JsonRecord& json, bool in_ascii = false);

/// Indented, and in ASCII, so that no name can steer a terminal.
std::string json_for_terminal(const JsonRecord& json);

/// Without the digits that widening to double would add.
JsonRecord short_number(float value);

JsonRecord text_or_null(const std::string& text);

}  // namespace cnnscope
