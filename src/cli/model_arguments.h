#pragma once

#include <filesystem>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cnnscope/model.h"

namespace cnnscope::cli {

/// The arguments that commands on a model share.
class ModelArguments {
 public:
  /// MODEL, --weights and --replace.
  std::vector<Argument> for_loading();
  /// INPUT...
  Argument for_inputs(bool takes_folders = false);
  /// The options for preprocessing, and --task, --zero and --threads.
  std::vector<Argument> for_running();
  /// --layers
  Argument for_layers();

  const std::string& path() const { return model_; }
  LoadOptions load_options() const;
  Model load() const { return Model::load(model_, load_options()); }
  /// NAME=FILE addresses one of the model's inputs, unless a file has that very name.
  std::vector<Input> inputs(const Model& model) const { return inputs(model.inputs()); }
  std::vector<Input> inputs(const std::vector<LayerInfo>& declared) const;
  /// For a single run.
  RunOptions run_options() const;
  std::vector<std::string> layer_patterns() const;
  /// Prepares the inputs, and prints the job's notes.
  Job prepare(const Model& model) const;
  /// What a command's output is called without -o: MODEL-INPUT-COMMAND, in the current folder. The
  /// input is the first, unless one is given.
  std::string output_name(std::string_view command) const;
  std::string output_name(const std::filesystem::path& input, std::string_view command) const;
  /// Throws UsageError if `output` is one of the files that the command reads.
  void protect_inputs(const Model& model, const std::filesystem::path& output) const;

 private:
  std::string model_;
  std::string weights_;
  std::vector<std::string> replacements_;
  std::vector<std::string> inputs_;
  std::vector<std::string> layers_;
  std::vector<std::string> zeros_;
  std::vector<std::string> masks_;
  std::string size_;
  RunOptions options_{.once = true};
};

inline constexpr const char* kColourMapsHelp =
    "viridis, magma, inferno, gray, coolwarm, RdBu_r, turbo or jet";
inline constexpr const char* kThreadsHelp =
    "Use this many threads. The default is one for each core that the process may use";

/// --labels
Argument for_labels(std::string& file);

/// `stem` and `ending`, with a number between them if something already has that name.
std::string unused_name(const std::string& stem, std::string_view ending);

bool is_folder(const Input& input);

/// Numbers between commas, or nothing for any other text.
template <class Number>
std::optional<std::vector<Number>> numbers_in(const std::string& text) {
  std::istringstream stream(text + ",");
  std::vector<Number> numbers;
  char comma = 0;
  for (Number number = 0; stream >> number >> comma && comma == ',';) {
    numbers.push_back(number);
    if (stream.peek() == EOF) return numbers;
  }
  return {};
}

/// The names or globs in lists that were typed with commas.
std::vector<std::string> split_patterns(const std::vector<std::string>& lists);

/// Throws UsageError if the two are one file.
void protect_input(const std::filesystem::path& input, const std::filesystem::path& output);

}  // namespace cnnscope::cli
