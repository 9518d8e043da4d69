#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

// Commands describe their arguments with these, and only main.cpp includes the parser, which is
// slow to compile.
namespace cnnscope::cli {

enum ExitStatus { kDone = 0, kBadInput = 1, kBadUsage = 2, kDoneInPart = 3, kDifferent = 4 };

struct Argument {
  /// "MODEL" for a positional argument, "-o,--output" for an option.
  std::string names;
  /// Where its value goes, which also holds the default. A bool is a flag. A list of numbers is
  /// typed with commas; a list of strings takes several positionals, or a repeated option.
  std::variant<bool*, int*, int64_t*, std::optional<int64_t>*, double*, std::optional<double>*,
               std::string*, std::vector<std::string>*, std::vector<int64_t>*, std::vector<float>*>
      target;
  /// Whole sentences. The help adds the choices, a default that is text, and the last full stop.
  std::string help;
  /// What the value is called in the help, such as "FILE".
  std::string value_name = {};
  bool required = false;
  std::vector<std::string> choices = {};
  /// The heading that an option is listed under.
  std::string group = "Options";

  bool is_positional() const { return !names.starts_with('-'); }
};

struct Command {
  std::string name;
  std::string description;
  std::string example;
  std::vector<Argument> arguments;
  /// Owns the arguments' targets. Returns the exit status, or throws Error.
  std::function<int()> run;
  /// A paragraph that follows the description in the command's own help.
  std::string details = {};

  void add(const std::vector<Argument>& more) {
    arguments.insert(arguments.end(), more.begin(), more.end());
  }
};

Command predict_command();
Command maps_command();
Command view_command();
Command dump_command();
Command explain_command();
Command invert_command();
Command summary_command();
Command layer_command();
Command diff_command();
Command scan_command();

}  // namespace cnnscope::cli
