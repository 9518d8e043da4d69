#pragma once

#include "cnnscope/text.h"

namespace cnnscope {

bool options_are_flags();
/// How a message names an option, with a value if it has one, to the users of this front.
std::string option(std::string_view keyword, std::string_view value = {});

/// The parts of `text` between separators.
std::vector<std::string_view> words(std::string_view text, char separator = ' ');
bool is_one_of(std::string_view word, std::string_view list, char separator = ' ');

/// Whether any of these names or globs matches, or there are none.
bool any_matches(std::span<const std::string> patterns, const std::string& name);

}  // namespace cnnscope
