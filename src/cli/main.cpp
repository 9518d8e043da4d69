#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

#include <new>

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

/// Leaves out the parser's notation for lists, checks and defaults, which the help gives in words.
class PlainHelp final : public CLI::Formatter {
 public:
  PlainHelp() {
    column_width(29);
    label("Positionals", "Arguments");
    label("SUBCOMMAND", "COMMAND");
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string name = option->get_type_name();
    return name.empty() ? "" : " " + name;
  }
};

std::string help_of(const Argument& argument) {
  std::string help = argument.help;
  if (!argument.choices.empty()) help += fmt::format(": {}", fmt::join(argument.choices, ", "));
  const auto* const* text = std::get_if<std::string*>(&argument.target);
  if (text && !(*text)->empty()) help += ". Default: " + **text;
  if (argument.required && argument.names.starts_with('-')) help += " (required)";
  return help;
}

void add_argument(CLI::App& app, const Argument& argument) {
  const bool positional = !argument.names.starts_with('-');
  CLI::Option* option = std::visit(
      [&]<class T>(T* target) {
        if constexpr (std::is_same_v<T, bool>) {
          return app.add_flag(argument.names, *target, argument.help);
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

int run_program(int argc, char** argv) {
  CLI::App app("Shows what a convolutional network does to an image.", "cnnscope");
  app.set_version_flag("--version", "cnnscope " CNNSCOPE_VERSION);
  app.require_subcommand(0, 1);
  app.formatter(std::make_shared<PlainHelp>());
  const std::vector<Command> commands = all_commands();
  for (const Command& command : commands) {
    CLI::App* parser = app.add_subcommand(command.name, command.description)->group("Commands");
    parser->footer("Example:\n  " + command.example);
    for (const Argument& argument : command.arguments) add_argument(*parser, argument);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw UsageError(std::string(error.what()) + ". See 'cnnscope " +
                     (chosen.empty() ? "" : chosen[0]->get_name() + " ") + "--help'");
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
    report_error("out of memory. Use a smaller input");
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  return kBadInput;
}
