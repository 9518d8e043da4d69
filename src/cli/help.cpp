#include "cli/help.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>
#include <utility>

namespace cnnscope::cli {
namespace {

constexpr size_t kHelpWidth = 100;
constexpr size_t kHelpColumn = 29;

/// Breaks a paragraph into lines between words, and indents all but the first.
std::string wrapped(const std::string& text, size_t indent) {
  std::istringstream words(text);
  std::string lines;
  size_t line_start = 0;
  for (std::string word; words >> word; lines += word) {
    if (lines.empty()) continue;
    const bool fits = lines.size() - line_start + word.size() < kHelpWidth - indent;
    lines += fits ? " " : "\n" + std::string(indent, ' ');
    if (!fits) line_start = lines.size();
  }
  return lines + "\n";
}

std::string help_entry(const std::string& names, const std::string& text) {
  return fmt::format("  {:<{}} {}", names, kHelpColumn - 3, wrapped(text, kHelpColumn));
}

std::string help_entry(const Argument& argument) {
  std::string text = argument.help + ".";
  if (!argument.choices.empty())
    text += fmt::format(" Choose from {}.", fmt::join(argument.choices, ", "));
  const auto* const* initial = std::get_if<std::string*>(&argument.target);
  if (initial && !(*initial)->empty()) text += fmt::format(" The default is {}.", **initial);
  if (argument.required && !argument.is_positional()) text += " This option is required.";
  return help_entry(argument.names + " " + argument.value_name, text);
}

std::string first_options() { return help_entry("-h,--help", "Print this help."); }

}  // namespace

std::string program_help(const std::vector<Command>& commands) {
  std::string list;
  for (const Command& command : commands)
    list += fmt::format("  {:<10}{}.\n", command.name, command.description);
  return fmt::format(
      "cnnscope shows what a vision network does to a picture.\n\n"
      "Usage: cnnscope [OPTIONS] [COMMAND]\n\nOptions:\n{}{}\nCommands:\n{}\n"
      "Run 'cnnscope COMMAND --help' to see a command's options and an example.\n",
      first_options(), help_entry("--version", "Print the version."), list);
}

std::string command_help(const Command& command) {
  std::string help = command.description + ".\n\n";
  if (!command.details.empty()) help += wrapped(command.details, 0) + "\n";
  help += fmt::format("Usage: cnnscope {} [OPTIONS]", command.name);
  using Group = std::pair<std::string, std::string>;
  std::vector<Group> groups = {{"Arguments", ""}, {"Options", first_options()}};
  for (const Argument& argument : command.arguments) {
    if (argument.is_positional()) {
      const bool is_list = std::holds_alternative<std::vector<std::string>*>(argument.target);
      const std::string name = argument.names + (is_list ? "..." : "");
      help += " " + (argument.required ? name : "[" + name + "]");
    }
    const std::string heading = argument.is_positional() ? "Arguments" : argument.group;
    auto group = std::ranges::find(groups, heading, &Group::first);
    if (group == groups.end()) group = groups.insert(group, {heading, ""});
    group->second += help_entry(argument);
  }
  help += "\n\n";
  for (const auto& [heading, entries] : groups) help += fmt::format("{}:\n{}\n", heading, entries);
  return help + fmt::format("Example:\n  {}\n", command.example);
}

}  // namespace cnnscope::cli
