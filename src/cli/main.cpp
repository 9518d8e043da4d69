#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <new>
#include <sstream>

#include "cli/command.h"
#include "cli/terminal.h"
#include "cnnscope/error.h"
#include "cnnscope/file_watch.h"
#include "cnnscope/text.h"

namespace cnnscope::cli {
namespace {

std::vector<Command> all_commands() {
  return {
      predict_command(), maps_command(),    view_command(),   dump_command(), summary_command(),
      layer_command(),   explain_command(), invert_command(), diff_command(), scan_command(),
  };
}

constexpr size_t kHelpWidth = 100;
constexpr size_t kHelpColumn = 29;

/// Breaks a paragraph into lines between words.
std::string wrapped(const std::string& text, size_t width) {
  std::istringstream words(text);
  std::string lines;
  size_t line_start = 0;
  for (std::string word; words >> word; lines += word) {
    if (lines.empty()) continue;
    const bool fits = lines.size() - line_start + word.size() < width;
    lines += fits ? ' ' : '\n';
    if (!fits) line_start = lines.size();
  }
  return lines;
}

/// Leaves out the parser's notation for lists, checks and defaults, which the help gives in words.
class PlainHelp final : public CLI::Formatter {
 public:
  PlainHelp() {
    column_width(kHelpColumn);
    label("Positionals", "Arguments");
    label("SUBCOMMAND", "COMMAND");
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string name = option->get_type_name();
    return name.empty() ? "" : " " + name;
  }

  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    std::string help = Formatter::make_help(app, std::move(name), mode);
    // The parser leaves two empty lines between groups.
    for (size_t at = 0; (at = help.find("\n\n\n", at)) != help.npos;) help.erase(at, 1);
    return help;
  }

  std::string make_subcommand(const CLI::App* command) const override {
    const std::string description = command->get_description();
    return fmt::format("  {:<10}{}\n", command->get_name(),
                       description.substr(0, description.find('\n')));
  }
};

std::string help_of(const Argument& argument) {
  std::string help = argument.help + ".";
  if (!argument.choices.empty())
    help += fmt::format(" Choose from {}.", fmt::join(argument.choices, ", "));
  const auto* const* text = std::get_if<std::string*>(&argument.target);
  if (text && !(*text)->empty()) help += fmt::format(" The default is {}.", **text);
  if (argument.required && argument.names.starts_with('-')) help += " This option is required.";
  return wrapped(help, kHelpWidth - kHelpColumn);
}

void add_argument(CLI::App& app, const Argument& argument) {
  const bool positional = !argument.names.starts_with('-');
  CLI::Option* option = std::visit(
      [&]<class T>(T* target) {
        if constexpr (std::is_same_v<T, bool>) {
          return app.add_flag(argument.names, *target, help_of(argument));
        } else {
          CLI::Option* added = app.add_option(argument.names, *target, help_of(argument));
          if constexpr (std::is_same_v<T, std::vector<float>> ||
                        std::is_same_v<T, std::vector<int64_t>>) {
            added->delimiter(',');
          }
          // Otherwise a list option would swallow the positional arguments after it.
          if (!positional) added->allow_extra_args(false);
          return added->type_name(argument.value_name);
        }
      },
      argument.target);
  option->required(argument.required);
  if (!positional) option->group(argument.group);
  if (!argument.choices.empty()) option->check(CLI::IsMember(argument.choices).description(""));
}

/// Commands that run for long keep a copy of the model. The others stop if its file changes.
int run_command(const Command& command) {
  if (command.name == "view" || command.name == "scan") return command.run();
  const FileWatch watch(/*needs_weights=*/command.name != "summary");
  try {
    const int status = command.run();
    FileWatch::check();
    return status;
  } catch (const std::exception&) {
    FileWatch::check();  // a change is the cause of whatever else went wrong
    throw;
  }
}

/// Throws UsageError, with the nearest command, unless `typed` is one.
void check_command(const std::string& typed, const std::vector<Command>& commands) {
  std::vector<std::string> names;
  names.reserve(commands.size());
  for (const Command& command : commands) names.push_back(command.name);
  if (std::ranges::count(names, typed) > 0) return;
  if (typed == "convert")
    throw UsageError("converting a checkpoint needs PyTorch. Run 'python -m cnnscope convert'");
  const std::string nearest = suggestion(typed, names);
  throw UsageError(fmt::format(
      "there is no command '{}'{}", typed,
      nearest.empty() ? fmt::format(". Start with one of {}", fmt::join(names, ", ")) : nearest));
}

/// The parser's complaint, or for a mistyped option, the nearest one.
std::string complaint_about(const CLI::App& parser, const CLI::ParseError& error) {
  const std::string help =
      fmt::format("See 'cnnscope {}--help'", parser.get_parent() ? parser.get_name() + " " : "");
  for (const std::string& word : parser.remaining()) {
    if (!word.starts_with("--") || word == "--") continue;
    std::vector<std::string> names;
    for (const CLI::Option* option : parser.get_options()) {
      for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
    }
    const std::string typed = word.substr(0, word.find('='));
    const std::string nearest = suggestion(typed, names);
    return fmt::format("there is no option {}{} {}", typed, nearest.empty() ? "." : nearest, help);
  }
  return fmt::format("{}. {}", error.what(), help);
}

int run_program(int argc, char** argv) {
  CLI::App app("cnnscope shows what a vision network does to a picture.\n", "cnnscope");
  app.set_help_flag("-h,--help", "Print this help.");
  app.set_version_flag("--version", "cnnscope " CNNSCOPE_VERSION, "Print the version.");
  app.require_subcommand(0, 1);
  app.formatter(std::make_shared<PlainHelp>());
  app.footer("Run 'cnnscope COMMAND --help' to see a command's options and an example.");
  const std::vector<Command> commands = all_commands();
  for (const Command& command : commands) {
    const std::string details =
        command.details.empty() ? "" : "\n" + wrapped(command.details, kHelpWidth) + "\n";
    CLI::App* parser = app.add_subcommand(command.name, command.description + ".\n" + details);
    parser->group("Commands")->footer("Example:\n  " + command.example);
    for (const Argument& argument : command.arguments) add_argument(*parser, argument);
  }
  // The parser takes the words last first.
  std::vector<std::string> words(std::reverse_iterator(argv + argc),
                                 std::reverse_iterator(argv + 1));
  if (!words.empty() && words.back() == "help") {
    words.pop_back();
    words.insert(words.begin(), "--help");
  }
  if (!words.empty() && !words.back().starts_with('-')) check_command(words.back(), commands);
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw UsageError(complaint_about(chosen.empty() ? app : *chosen[0], error));
  }
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) return run_command(command);
  }
  std::fputs(app.help().c_str(), stderr);
  return kBadUsage;
}

}  // namespace
}  // namespace cnnscope::cli

int main(int argc, char** argv) {
  using namespace cnnscope::cli;
  cnnscope::name_options_as_flags();
  try {
    const int status = run_program(argc, argv);
    finish_output();
    return status;
  } catch (const cnnscope::UsageError& error) {
    report_error(error.what());
    return kBadUsage;
  } catch (const std::bad_alloc&) {
    report_error("the program ran out of memory. Use a smaller input");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  return kBadInput;
}
