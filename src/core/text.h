#pragma once

#include "cnnscope/text.h"

namespace cnnscope {

bool options_are_flags();
/// How a message names an option, with a value if it has one, to the users of this front.
std::string option(std::string_view keyword, std::string_view value = {});

/// Whether any of these names or globs matches, or there are none.
bool any_matches(std::span<const std::string> patterns, const std::string& name);

}  // namespace cnnscope
