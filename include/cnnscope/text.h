#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cnnscope/tensor.h"

// What a front needs to talk to people as the library does.
namespace cnnscope {

/// `text` as valid UTF-8 that cannot steer a terminal: control characters, direction overrides and
/// stray bytes are written as \xNN. Line breaks too, unless `keep_lines`.
std::string printable(std::string_view text, bool keep_lines = false);

/// ". Did you mean 'x'?" for the nearest of `known`, or nothing where none is close.
std::string suggestion(std::string_view typed, std::span<const std::string> known);

/// "1 layer", "2 layers".
std::string counted(int64_t count, std::string_view noun);

/// "a, b, c and 2 more".
std::string first_few(std::span<const std::string> names, size_t most);

/// "224x224" as extents.
Shape parse_extents(std::string_view text);

/// From now on, messages name options as the command line does: --preprocess-b, not `preprocess_b`.
void name_options_as_flags();

}  // namespace cnnscope
