#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace cnnscope {

/// The first document in `text`. Every scalar stays a string, and an alias is null.
nlohmann::json parse_yaml(std::string_view text);

}  // namespace cnnscope
