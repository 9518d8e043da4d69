#include "core/json.h"

namespace cnnscope {

std::string json_line(const nlohmann::json& json, bool in_ascii) {
  return json.dump(-1, ' ', in_ascii, nlohmann::json::error_handler_t::replace);
}

std::string json_line(const JsonRecord& json, bool in_ascii) {
  return json.dump(-1, ' ', in_ascii, JsonRecord::error_handler_t::replace);
}

std::string json_for_terminal(const JsonRecord& json) {
  return json.dump(2, ' ', true, JsonRecord::error_handler_t::replace) + "\n";
}

JsonRecord short_number(float value) {
  return JsonRecord::parse(fmt::format("{}", value), nullptr, false);
}

JsonRecord text_or_null(const std::string& text) {
  return text.empty() ? JsonRecord() : JsonRecord(text);
}

}  // namespace cnnscope
