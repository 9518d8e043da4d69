#pragma once

#include <span>
#include <string>
#include <string_view>

namespace cnnscope {

/// `text` as valid UTF-8 that cannot steer a terminal: control characters, direction overrides and
/// stray bytes are written as \xNN. Line breaks too, unless `keep_lines`.
std::string printable(std::string_view text, bool keep_lines = false);

/// ". Did you mean 'x'?" for the nearest of `known`, or nothing where none is close.
std::string suggestion(std::string_view typed, std::span<const std::string> known);

}  // namespace cnnscope
