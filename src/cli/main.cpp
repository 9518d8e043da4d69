#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include <algorithm>
#include <new>

#include "cli/command.h"
#include "cli/help.h"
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

void add_argument(CLI::App& app, const Argument& argument) {
  CLI::Option* option = std::visit(
      [&]<class T>(T* target) {
        if constexpr (std::is_same_v<T, bool>) {
          return app.add_flag(argument.names, *target);
        } else {
          CLI::Option* added = app.add_option(argument.names, *target);
          if constexpr (std::is_same_v<T, std::vector<float>> ||
                        std::is_same_v<T, std::vector<int64_t>>) {
            added->delimiter(',');
          }
          // Otherwise a list option would swallow the positional arguments after it.
          if (!argument.is_positional()) added->allow_extra_args(false);
          return added;
        }
      },
      argument.target);
  option->required(argument.required);
  if (!argument.choices.empty()) option->check(CLI::IsMember(argument.choices));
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
  CLI::App app("", "cnnscope");
  app.set_version_flag("--version", "cnnscope " CNNSCOPE_VERSION);
  app.require_subcommand(0, 1);
  const std::vector<Command> commands = all_commands();
  app.formatter_fn([&](auto&&...) { return program_help(commands); });
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name);
    // Parsing overwrites the defaults that the help names, so it is written first.
    parser->formatter_fn([help = command_help(command)](auto&&...) { return help; });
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
