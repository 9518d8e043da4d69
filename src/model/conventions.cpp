#include "model/conventions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "core/error.h"
#include "model/input_size.h"

namespace cnnscope {
namespace {

struct Architecture {
  std::string_view name;
  std::string_view convention;
  /// Layer names that it has, and that together no other has.
  std::array<std::string_view, 2> marks;
  int64_t side = kUsualSide;
};

// Those that rescale their own input by default are here for when that was switched off.
constexpr Architecture kArchitectures[] = {
    {"VGG", "caffe", {"block1_conv2", "block1_pool"}},
    {"ResNet", "caffe", {"conv1_bn", "conv2_block1_3_bn"}},
    {"ResNet", "caffe", {"bn_conv1", "res2a_branch2a"}},
    {"ResNetV2", "signed", {"conv1_conv", "conv2_block1_preact_bn"}},
    {"DenseNet", "torch", {"conv2_block1_0_relu", "conv2_block1_concat"}},
    {"MobileNet", "signed", {"conv_dw_1", "conv_pw_1"}},
    {"MobileNetV2", "signed", {"expanded_conv_depthwise", "block_1_expand"}},
    {"MobileNetV3", "signed", {"expanded_conv_depthwise", "expanded_conv_1_expand"}},
    {"InceptionV3", "signed", {"mixed0", "mixed1"}, 299},
    {"InceptionResNetV2", "signed", {"mixed_5b", "block35_1_conv"}, 299},
    {"Xception", "signed", {"block1_conv1_act", "block2_sepconv1"}, 299},
    {"NASNet", "signed", {"stem_bn1", "reduction_concat_stem_1"}},
    {"EfficientNetV2", "signed", {"stem_activation", "block1a_project_activation"}},
};

/// Nested models and converters put other names around a layer's, with slashes. Tracing Keras 3
/// may add a number.
bool has_layer(const Graph& graph, std::string_view mark) {
  return std::any_of(graph.layers.begin(), graph.layers.end(), [&](const Layer& layer) {
    if (layer.name.find(mark) == std::string::npos) return false;
    const std::string path = "/" + layer.name + "/";
    return path.find(fmt::format("/{}/", mark)) != path.npos ||
           path.find(fmt::format("/{}_1/", mark)) != path.npos;
  });
}

const Architecture* architecture_of(const Graph& graph) {
  const auto* found = std::ranges::find_if(kArchitectures, [&](const Architecture& known) {
    return has_layer(graph, known.marks[0]) && has_layer(graph, known.marks[1]);
  });
  return found == std::end(kArchitectures) ? nullptr : found;
}

std::string metadata_entry(const ModelInfo& info, const std::string& key) {
  const auto found = info.metadata.find(key);
  return found == info.metadata.end() ? "" : found->second;
}

/// "[0.485, 0.456, 0.406]", with or without brackets. Empty if it holds anything else.
std::vector<float> listed_numbers(std::string text) {
  std::replace_if(
      text.begin(), text.end(),
      [](char c) { return std::string_view("[](),").find(c) != std::string_view::npos; }, ' ');
  std::istringstream words(text);
  std::vector<float> numbers;
  for (float number = 0; words >> number;) numbers.push_back(number);
  return words.eof() ? numbers : std::vector<float>{};
}

}  // namespace

Preprocessing convention(std::string_view name, int64_t channels, std::string reason) {
  const auto make = [&](std::vector<float> mean, std::vector<float> std) {
    // ImageNet's statistics are per colour. For other channel counts, their average serves.
    for (std::vector<float>* list : {&mean, &std}) {
      if (list->size() == 3 && channels == 3) continue;
      list->assign(channels,
                   list->size() == 1 ? list->at(0) : (list->at(0) + list->at(1) + list->at(2)) / 3);
    }
    return Preprocessing{std::string(name), mean, std, name == "caffe" && channels >= 3,
                         std::move(reason)};
  };
  if (name == "unit") return make({0}, {255});
  if (name == "raw") return make({0}, {1});
  if (name == "signed") return make({127.5F}, {127.5F});
  if (name == "caffe") return make({103.939F, 116.779F, 123.68F}, {1});
  if (name == "torch") return make({123.675F, 116.28F, 103.53F}, {58.395F, 57.12F, 57.375F});
  fail<UsageError>("there is no preprocessing '{}'. Use auto, unit, raw, signed, caffe or torch",
                   name);
}

std::optional<Preprocessing> convention_of_architecture(const Graph& graph, int64_t channels) {
  const Architecture* known = architecture_of(graph);
  if (!known) return {};
  return convention(known->convention, channels,
                    fmt::format("its layers are those of Keras's {}", known->name));
}

int64_t usual_side(const Graph& graph) {
  const Architecture* known = architecture_of(graph);
  return known ? known->side : kUsualSide;
}

std::optional<Preprocessing> convention_in_metadata(const ModelInfo& info, int64_t channels) {
  const std::string reason = "the file's metadata says so";
  for (const std::string prefix : {"", "image_"}) {
    const std::vector<float> mean = listed_numbers(metadata_entry(info, prefix + "mean"));
    const std::vector<float> std = listed_numbers(metadata_entry(info, prefix + "std"));
    if (mean.size() == std.size() && (mean.size() == 1 || std::ssize(mean) == channels) &&
        std::count(std.begin(), std.end(), 0) == 0) {
      return further_normalized(
          convention(is_on_unit_scale(mean, std) ? "unit" : "raw", channels, reason), mean, std);
    }
  }
  const std::string range = metadata_entry(info, "Image.NominalPixelRange");
  if (range == "NominalRange_0_255") return convention("raw", channels, reason);
  if (range == "Normalized_0_1") return convention("unit", channels, reason);
  if (range == "Normalized_1_1") return convention("signed", channels, reason);
  if (metadata_entry(info, "author") == "Ultralytics") {
    return convention("unit", channels, "the file's metadata names Ultralytics, which uses it");
  }
  return {};
}

bool metadata_says_bgr(const ModelInfo& info) {
  return metadata_entry(info, "Image.BitmapPixelFormat").starts_with("Bgr");
}

// A quantiser puts its own name on the file, but leaves PyTorch's on the layers.
bool is_from_pytorch(const ModelInfo& info, const Graph& graph) {
  const auto has_its_name = [](const Layer& layer) {
    return layer.name.starts_with('/') && layer.name.find("_output_") != std::string::npos;
  };
  return info.producer == "pytorch" || std::ranges::any_of(graph.layers, has_its_name);
}

Preprocessing in_order(Preprocessing preprocessing, bool bgr) {
  if (preprocessing.bgr == bgr || preprocessing.mean.size() < 3) return preprocessing;
  preprocessing.bgr = bgr;
  if (preprocessing.name == "torch" || preprocessing.name == "caffe") {
    std::swap(preprocessing.mean[0], preprocessing.mean[2]);
    std::swap(preprocessing.std[0], preprocessing.std[2]);
  }
  return preprocessing;
}

Preprocessing further_normalized(Preprocessing base, const std::vector<float>& mean,
                                 const std::vector<float>& std) {
  const size_t channels = base.mean.size();
  for (const std::vector<float>* list : {&mean, &std}) {
    if (list->size() > 1 && list->size() != channels) {
      fail<UsageError>("the mean and std need 1 value, or {}, one for each channel, not {}",
                       channels, list->size());
    }
  }
  for (size_t c = 0; c < channels; ++c) {
    if (!mean.empty()) base.mean[c] += mean[c % mean.size()] * base.std[c];
    if (!std.empty()) base.std[c] *= std[c % std.size()];
    if (!std::isfinite(base.mean[c]) || !std::isnormal(base.std[c])) {
      fail<UsageError>("the mean must be finite, and the std finite and not 0");
    }
  }
  base.name = "custom";
  return base;
}

bool is_on_unit_scale(const std::vector<float>& mean, const std::vector<float>& std) {
  const auto small = [](float value) { return std::abs(value) <= 1; };
  return std::all_of(mean.begin(), mean.end(), small) && std::all_of(std.begin(), std.end(), small);
}

}  // namespace cnnscope
