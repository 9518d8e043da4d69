#include "cli/model_arguments.h"

#include <fmt/format.h>
#include <algorithm>
#include <charconv>
#include <sstream>

#include "cli/terminal.h"
#include "cnnscope/error.h"
#include "cnnscope/text.h"

namespace cnnscope::cli {

namespace {

std::vector<Argument> in_group(const std::string& group, std::vector<Argument> arguments) {
  for (Argument& argument : arguments) argument.group = group;
  return arguments;
}

constexpr const char* kModelGroup = "Options for the model";

/// A file's name without its ending, or a folder's name, short enough to be joined to others.
std::string short_name(const std::filesystem::path& path) {
  constexpr size_t kLongest = 80;
  std::error_code ignored;
  const std::string name =
      (is_directory(path, ignored) ? canonical(path, ignored).filename() : path.stem()).string();
  size_t end = std::min(name.size(), kLongest);
  // Never inside a character.
  while (end > 0 && (name[end] & 0xc0) == 0x80) --end;
  return name.substr(0, end);
}

}  // namespace

std::vector<Argument> ModelArguments::for_loading() {
  return in_group(
      kModelGroup,
      {
          {"MODEL", &model_,
           "The model: a .keras, .h5, .json, .onnx, .pt2 or .tflite file, or a SavedModel folder",
           "", true},
          {"--weights", &weights_, "Read the weights of a .json architecture from this file",
           "FILE"},
          {"--replace", &replacements_,
           "Replace a layer that cannot run with a Keras layer, as in "
           "'lambda_1=Rescaling(scale=0.5)'",
           "NAME=SPEC"},
      });
}

Argument ModelArguments::for_inputs(bool takes_folders) {
  return {
      "INPUT", &inputs_,
      fmt::format("{}. If the model has several inputs, write NAME=FILE or NAME=NUMBER for each",
                  takes_folders ? "Pictures, .npy arrays or folders of pictures"
                                : "A picture or a .npy array"),
      "", true};
}

std::vector<Argument> ModelArguments::for_running() {
  PictureOptions& picture = options_.picture;
  std::vector<Argument> arguments = in_group(
      kModelGroup, {
                       {"--task", &options_.task,
                        "Say what the outputs mean, if cnnscope cannot tell from the model", "NAME",
                        false, task_names()},
                       {"--zero", &zeros_,
                        "Set these channels of a layer to zero, or all of its channels. You can "
                        "repeat this option",
                        "LAYER[:N,...]"},
                       {"--threads", &options_.threads, kThreadsHelp, "N"},
                   });
  const std::vector<Argument> preprocessing = in_group(
      "Options for preprocessing",
      {
          {"--preprocess",
           &picture.preprocess,
           "Scale the pixels as the model was trained: unit is 0 to 1, raw is 0 to 255, signed is "
           "-1 to 1, and caffe and torch use ImageNet's statistics",
           "NAME",
           false,
           {"auto", "unit", "raw", "signed", "caffe", "torch"}},
          {"--mean", &picture.mean, "Subtract this mean from each colour channel", "R,G,B"},
          {"--std", &picture.std, "Then divide each colour channel by this standard deviation",
           "R,G,B"},
          {"--rgb", &picture.rgb, "Feed the colour channels in the order red, green, blue"},
          {"--bgr", &picture.bgr, "Feed the colour channels in the order blue, green, red"},
          {"--size", &size_, "Set the input's height and width, if the model does not fix them",
           "HxW"},
          {"--fit",
           &picture.fit,
           "Say how the picture is fitted to the input's shape",
           "NAME",
           false,
           {"auto", "stretch", "crop", "letterbox"}},
          {"--crop-fraction", &picture.crop_fraction,
           "Keep this fraction of the picture's shorter side in a centre crop", "X"},
          {"--resize", &picture.resize,
           "Resize with this method of tf.image.resize, such as bilinear, or of Pillow, such as "
           "pillow-bicubic",
           "METHOD"},
          {"--window", &picture.pixels.window,
           "Treat these values as black and white, in a picture with more than 8 bits per sample",
           "LOW,HIGH"},
          {"--as-stored", &picture.pixels.as_stored,
           "Read the samples as they are stored: do not guess their bit depth, and drop the alpha "
           "channel instead of blending it"},
          {"--mask", &masks_,
           "Paint over this rectangle of the picture with the mean colour. You can repeat this "
           "option",
           "X0,Y0,X1,Y1"},
      });
  arguments.insert(arguments.end(), preprocessing.begin(), preprocessing.end());
  return arguments;
}

Argument ModelArguments::for_layers() {
  return {"--layers", &layers_,
          "Use only the layers that match these names or patterns, such as 'block1_*'", "GLOB,..."};
}

Argument for_labels(std::string& file) {
  return {"--labels", &file, "Read the class names from this text, JSON or YAML file", "FILE"};
}

std::string ModelArguments::output_name(const std::filesystem::path& input,
                                        std::string_view command) const {
  const std::string name = fmt::format("{}-{}-{}", short_name(model_), short_name(input), command);
  // Not hidden, and not taken for an option.
  return name.substr(name.find_first_not_of(".-"));
}

std::string ModelArguments::output_name(std::string_view command) const {
  return output_name(inputs_.at(0), command);
}

std::string unused_name(const std::string& stem, std::string_view ending) {
  std::string name = stem + std::string(ending);
  std::error_code ignored;
  for (int number = 2; exists(std::filesystem::symlink_status(name, ignored)); ++number)
    name = fmt::format("{}-{}{}", stem, number, ending);
  return name;
}

bool is_folder(const Input& input) {
  std::error_code ignored;
  const auto* path = std::get_if<std::filesystem::path>(&input.source);
  return path && is_directory(*path, ignored);
}

LoadOptions ModelArguments::load_options() const {
  LoadOptions options{weights_};
  for (const std::string& replacement : replacements_) {
    const size_t equals = replacement.find('=');
    if (equals == std::string::npos || equals == 0) {
      throw UsageError(fmt::format(
          "--replace takes NAME=SPEC, such as 'lambda_1=Rescaling(scale=0.5)', not '{}'",
          replacement));
    }
    options.replace[replacement.substr(0, equals)] = replacement.substr(equals + 1);
  }
  return options;
}

std::vector<Input> ModelArguments::inputs(const std::vector<LayerInfo>& declared) const {
  std::vector<Input> inputs;
  for (const std::string& typed : inputs_) {
    std::error_code ignored;
    size_t equals = typed.find('=');
    for (const LayerInfo& input : declared) {
      if (typed.starts_with(input.name + "=")) equals = input.name.size();
    }
    if (equals == std::string::npos || std::filesystem::exists(typed, ignored)) {
      inputs.push_back({std::filesystem::path(typed)});
      continue;
    }
    const std::string value = typed.substr(equals + 1);
    Input& input =
        inputs.emplace_back(Input{std::filesystem::path(value), typed.substr(0, equals)});
    float number = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    if (error == std::errc() && *end == '\0' && !std::filesystem::exists(value, ignored)) {
      input.source = Tensor::filled({}, number);
    }
  }
  return inputs;
}

RunOptions ModelArguments::run_options() const {
  RunOptions options = options_;
  if (!size_.empty()) options.picture.size = parse_extents(size_);
  for (const std::string& typed : masks_) {
    const std::optional<std::vector<double>> corners = numbers_in<double>(typed);
    if (!corners || corners->size() != 4)
      throw UsageError(fmt::format("--mask takes X0,Y0,X1,Y1, such as 0,0,40,20, not '{}'", typed));
    std::ranges::copy(*corners, options.picture.masks.emplace_back().begin());
  }
  for (const std::string& typed : zeros_) {
    const size_t colon = typed.rfind(':');
    const auto channels =
        colon == std::string::npos ? std::nullopt : numbers_in<int64_t>(typed.substr(colon + 1));
    const bool is_name = !channels;
    const auto [entry, is_new] = options.zero.try_emplace(is_name ? typed : typed.substr(0, colon));
    if (is_name) entry->second.clear();
    if (!is_name && (is_new || !entry->second.empty()))
      entry->second.insert(entry->second.end(), channels->begin(), channels->end());
  }
  return options;
}

std::vector<std::string> ModelArguments::layer_patterns() const { return split_patterns(layers_); }

std::vector<std::string> split_patterns(const std::vector<std::string>& lists) {
  std::vector<std::string> patterns;
  for (const std::string& list : lists) {
    std::istringstream parts(list);
    for (std::string part; std::getline(parts >> std::ws, part, ',');) patterns.push_back(part);
  }
  return patterns;
}

Job ModelArguments::prepare(const Model& model) const {
  Job job = model.prepare(inputs(model), run_options());
  report_notes(job.notes());
  return job;
}

void ModelArguments::protect_inputs(const Model& model, const std::filesystem::path& output) const {
  std::vector<std::filesystem::path> read = model.files();
  for (const Input& input : inputs(model)) {
    if (const auto* path = std::get_if<std::filesystem::path>(&input.source)) read.push_back(*path);
  }
  for (const std::filesystem::path& path : read) protect_input(path, output);
}

void protect_input(const std::filesystem::path& input, const std::filesystem::path& output) {
  std::error_code absent;
  if (equivalent(input, output, absent)) {
    throw UsageError(
        fmt::format("{}: this is one of the inputs. Choose another output name", output.string()));
  }
}

}  // namespace cnnscope::cli
