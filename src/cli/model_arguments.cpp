#include "cli/model_arguments.h"

#include <fmt/format.h>
#include <algorithm>
#include <charconv>
#include <sstream>

#include "cli/terminal.h"
#include "cnnscope/error.h"
#include "cnnscope/text.h"

namespace cnnscope::cli {

std::vector<Argument> ModelArguments::for_loading() {
  return {
      {"MODEL", &model_, "A .keras, .h5, .json, .onnx, .pt2 or .tflite file", "", true},
      {"--weights", &weights_, "The weights for a .json architecture", "FILE"},
      {"--replace", &replacements_, "Replace a layer that cannot run", "NAME=SPEC"},
  };
}

Argument ModelArguments::for_inputs() {
  return {"INPUT", &inputs_,
          "A picture or a .npy array; NAME=FILE or NAME=NUMBER for one of several", "", true};
}

std::vector<Argument> ModelArguments::for_running() {
  PictureOptions& picture = options_.picture;
  return {
      {"--preprocess",
       &picture.preprocess,
       "The pixel range",
       "NAME",
       false,
       {"auto", "unit", "raw", "signed", "caffe", "torch"}},
      {"--mean", &picture.mean, "Subtract this from each channel", "R,G,B"},
      {"--std", &picture.std, "Then divide each channel by this", "R,G,B"},
      {"--rgb", &picture.rgb, "Feed red first"},
      {"--bgr", &picture.bgr, "Feed blue first"},
      {"--size", &size_, "The input size, where the model leaves it open", "HxW"},
      {"--fit",
       &picture.fit,
       "How the picture gets that shape",
       "NAME",
       false,
       {"auto", "stretch", "crop", "letterbox"}},
      {"--crop-fraction", &picture.crop_fraction, "The share of the short side that a crop keeps",
       "X"},
      {"--resize", &picture.resize, "A method of tf.image.resize, or of Pillow, as pillow-bicubic",
       "METHOD"},
      {"--window", &picture.pixels.window, "Black and white, in samples of more than 8 bits",
       "LOW,HIGH"},
      {"--as-stored", &picture.pixels.as_stored,
       "Choose no depth, and drop alpha rather than blend it"},
      {"--zero", &zeros_, "Run with these channels, or all, at zero; may be repeated",
       "LAYER[:N,...]"},
      {"--mask", &masks_, "Run with this part in the mean colour; may be repeated", "X0,Y0,X1,Y1"},
      {"--task", &options_.task, "What the outputs mean, where the model does not show it", "NAME",
       false, task_names()},
      {"--threads", &options_.threads, "Default: the cores that the process may use", "N"},
  };
}

Argument ModelArguments::for_layers() {
  return {"--layers", &layers_, "Only these layers", "GLOB,..."};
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
