#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

// The parser's own help is not used, as each of its versions lays out and wraps the text otherwise.
namespace cnnscope::cli {

std::string program_help(const std::vector<Command>& commands);
std::string command_help(const Command& command);

}  // namespace cnnscope::cli
