#include "formats/parse_yaml.h"

#include <yaml.h>
#include <memory>
#include <nlohmann/json.hpp>

#include "core/error.h"

namespace cnnscope {
namespace {

/// The next value, or nothing at the end of a list or a mapping.
std::optional<nlohmann::json> next_yaml_value(yaml_parser_t& parser, int depth) {
  constexpr int kDeepest = 32;
  if (depth > kDeepest) fail("this YAML is nested more than {} deep", kDeepest);
  yaml_event_t event;
  if (yaml_parser_parse(&parser, &event) == 0) {
    fail("this is not valid YAML. Correct line {}: {}", parser.problem_mark.line + 1,
         parser.problem ? parser.problem : "it cannot be read");
  }
  const std::unique_ptr<yaml_event_t, decltype(&yaml_event_delete)> held(&event, yaml_event_delete);
  nlohmann::json value;
  switch (event.type) {
    case YAML_STREAM_START_EVENT:
    case YAML_DOCUMENT_START_EVENT:
      return next_yaml_value(parser, depth);
    case YAML_ALIAS_EVENT:
      return value;
    case YAML_SCALAR_EVENT:
      return std::string(reinterpret_cast<const char*>(event.data.scalar.value),
                         event.data.scalar.length);
    case YAML_SEQUENCE_START_EVENT:
      while (auto item = next_yaml_value(parser, depth + 1)) value.push_back(std::move(*item));
      return value;
    case YAML_MAPPING_START_EVENT:
      while (const auto key = next_yaml_value(parser, depth + 1)) {
        value[key->is_string() ? key->get<std::string>() : ""] =
            next_yaml_value(parser, depth + 1).value_or(nullptr);
      }
      return value;
    default:
      return std::nullopt;
  }
}

}  // namespace

nlohmann::json parse_yaml(std::string_view text) {
  yaml_parser_t parser;
  if (yaml_parser_initialize(&parser) == 0) throw std::bad_alloc();
  const std::unique_ptr<yaml_parser_t, decltype(&yaml_parser_delete)> held(&parser,
                                                                           yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()),
                               text.size());
  return next_yaml_value(parser, 0).value_or(nullptr);
}

}  // namespace cnnscope
