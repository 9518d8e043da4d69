#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

// How every JSON output is written. Names from files need not be valid UTF-8.
namespace cnnscope {

/// It keeps its keys in the order in which they were set.
using JsonRecord = nlohmann::ordered_json;

template <class Json>
std::string json_line(const Json& json, bool in_ascii = false) {
  return json.dump(-1, ' ', in_ascii, Json::error_handler_t::replace);
}

/// Indented, and in ASCII, so that no name can steer a terminal.
inline std::string json_for_terminal(const JsonRecord& json) {
  return json.dump(2, ' ', true, JsonRecord::error_handler_t::replace) + "\n";
}

/// Without the digits that widening to double would add.
inline JsonRecord short_number(float value) {
  return JsonRecord::parse(fmt::format("{}", value), nullptr, false);
}

inline JsonRecord text_or_null(const std::string& text) {
  return text.empty() ? JsonRecord() : JsonRecord(text);
}

}  // namespace cnnscope
