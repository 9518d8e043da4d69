#include "model/stated.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/files.h"
#include "core/input_limits.h"
#include "core/shape.h"
#include "model/conventions.h"
#include "model/input_size.h"
#include "model/preprocess.h"
#include "model/stated_files.h"

namespace cnnscope {
namespace {

/// Empty where there is no such file.
std::string stated_file(const ModelInfo& info, const std::filesystem::path& folder,
                        const std::string& name) {
  if (info.metadata.contains(name)) return info.metadata.at(name);
  for (const std::filesystem::path& path : {folder / name, folder.parent_path() / name}) {
    std::error_code ignored;
    if (folder.empty() || !is_regular_file(path, ignored)) continue;
    if (file_size(path, ignored) > limits::kConfigBytes)
      fail("it is past the limit on a description");
    return std::string(MappedFile::open(path)->text());
  }
  return {};
}

nlohmann::json parsed_shallowly(const std::string& text) {
  return nlohmann::json::parse(text, [](int depth, auto, auto&) {
    if (depth > limits::kModelNesting) fail("it is nested too deeply");
    return true;
  });
}

bool fits_input(const StatedInput& stated, const InputSpec& input) {
  const std::optional<PictureAxes> axes = picture_axes(input);
  if (!axes) return false;
  const int64_t channels = axes->channels < 0 ? 1 : input.shape[axes->channels];
  const auto suits = [&](const std::vector<float>& levels) {
    return levels.size() <= 1 || std::ssize(levels) == (channels < 0 ? 3 : channels);
  };
  const Shape declared = permuted(input.shape, {axes->height, axes->width});
  const auto allows = [](int64_t extent, int64_t fixed) { return fixed < 0 || fixed == extent; };
  return suits(stated.mean) && suits(stated.std) &&
         (stated.fit.size.empty() || std::ranges::equal(stated.fit.size, declared, allows));
}

}  // namespace

Shape StatedInput::size_for(const Shape& picture) const {
  if (short_side == 0) return fit.size;
  const auto [shortest, longest] = std::ranges::minmax(picture);
  const double side =
      std::min<double>(short_side, static_cast<double>(long_side * shortest) / longest);
  Shape size;
  for (const int64_t extent : picture) {
    size.push_back(std::max<int64_t>(
        std::llrint(extent == shortest ? side : std::floor(side * longest / shortest)), 1));
  }
  return size;
}

std::optional<Preprocessing> StatedInput::range(int64_t channels) const {
  if (mean.empty()) return {};
  Preprocessing range =
      further_normalized(convention("raw", channels, source + " says so"), mean, std);
  const auto near = [](float a, float b) { return std::abs(a - b) < 1e-3F; };
  for (const char* name : {"unit", "raw", "signed", "torch"}) {
    const Preprocessing known = convention(name, channels, range.reason);
    if (std::ranges::equal(known.mean, range.mean, near) &&
        std::ranges::equal(known.std, range.std, near))
      range = known;
  }
  return in_order(range, bgr);
}

Stated::Stated(const ModelInfo& info, const std::filesystem::path& folder)
    : metadata(info.metadata) {
  const auto read = [&](const std::string& source,
                        const std::function<std::vector<StatedInput>()>& inputs) {
    std::string problem;
    try {
      const std::vector<StatedInput> found = inputs();
      for (StatedInput input : found) {
        input.source = source;
        const bool is_usable =
            input.mean.empty() == input.std.empty() &&
            std::ranges::all_of(input.std, [](float x) { return std::isnormal(x); }) &&
            std::ranges::all_of(input.mean, [](float x) { return std::isfinite(x); });
        if (!is_usable) fail("its mean and deviation are not usable");
        const auto takes_it = [&](const InputSpec& spec) { return fits_input(input, spec); };
        if (std::ranges::any_of(info.inputs, takes_it)) return inputs_.push_back(input);
      }
      if (!found.empty())
        notes.push_back({fmt::format(
            "{} is not used, as it describes another input than this model's", source)});
    } catch (const nlohmann::json::exception& error) {
      problem = error.what();
    } catch (const Error& error) {
      problem = error.what();
    }
    if (!problem.empty())
      notes.push_back(
          {fmt::format("warning: {} is not used, as it cannot be read: {}", source, problem),
           Note::Kind::warning});
  };
  read("preprocessor_config.json", [&]() -> std::vector<StatedInput> {
    const std::string text = stated_file(info, folder, "preprocessor_config.json");
    if (text.empty()) return {};
    return {transformers_input(parsed_shallowly(text))};
  });
  read("config.json", [&]() -> std::vector<StatedInput> {
    // The name is common, and a file that has none of these keys is about something else.
    const std::string text = stated_file(info, folder, "config.json");
    const auto mentions = [&](const char* key) { return text.find(key) != std::string::npos; };
    if (std::ranges::none_of(std::array{"\"id2label\"", "\"crop_pct\"", "\"pretrained_cfg\""},
                             mentions))
      return {};
    const nlohmann::json config = parsed_shallowly(text);
    if (const std::string names = stated_class_names(config); !names.empty())
      metadata.emplace("id2label", names);
    return timm_inputs(config);
  });

  read("Ultralytics' metadata", [&]() -> std::vector<StatedInput> {
    const std::optional<StatedInput> input = ultralytics_input(info.metadata);
    if (!input) return {};
    return {*input};
  });
  read("MediaPipe, whose fourth channel is an empty earlier mask,",
       [&]() -> std::vector<StatedInput> {
         const StatedInput input{.mean = {0, 0, 0, 255}, .std = {255}};
         if (info.producer != "mediapipe" || info.inputs.empty() ||
             !fits_input(input, info.inputs[0]))
           return {};
         return {input};
       });
  read("the file's metadata", [&]() -> std::vector<StatedInput> {
    if (!info.metadata.contains("TFLITE_METADATA")) return {};
    const nlohmann::json range = parsed_shallowly(info.metadata.at("TFLITE_METADATA"));
    return {{.mean = range.at("mean"), .std = range.at("std")}};
  });
}

const StatedInput* Stated::of(const InputSpec& input) const {
  const auto found = std::ranges::find_if(
      inputs_, [&](const StatedInput& stated) { return fits_input(stated, input); });
  return found == inputs_.end() ? nullptr : &*found;
}

}  // namespace cnnscope
