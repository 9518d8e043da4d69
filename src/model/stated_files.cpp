#include "model/stated_files.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "core/input_limits.h"

namespace cnnscope {
namespace {

using nlohmann::json;

/// The keys that transformers' image processors leave out of their files, by the start of the
/// class's name. Those under "" hold for all. Three keys are this table's own: "stats" names a row
/// of means and deviations, "short" says that a bare size is the short side, and from the size
/// "stretch_from" on, nothing is cropped.
constexpr const char* kProcessorDefaults = R"({
  "":             {"resample": 2, "do_resize": true, "do_rescale": true, "do_normalize": true},
  "ViT":          {"stats": "half", "size": 224},
  "DeiT":         {"stats": "half", "size": 256, "resample": 3, "do_center_crop": true, "crop_size": 224},
  "Beit":         {"stats": "half", "size": 224, "resample": 3, "crop_size": 224},
  "Siglip":       {"stats": "half", "size": 224, "resample": 3},
  "DPT":          {"stats": "half", "size": 384, "resample": 3},
  "EfficientNet": {"stats": "half", "size": 346, "resample": 3, "crop_size": 289, "include_top": true},
  "DINOv3ViT":    {"stats": "imagenet", "size": 224},
  "Pvt":          {"stats": "imagenet", "size": 224, "resample": 3},
  "Segformer":    {"stats": "imagenet", "size": 512},
  "RTDetr":       {"stats": "imagenet", "size": 640, "do_normalize": false},
  "ConvNext":     {"stats": "half", "short": true, "size": 384, "resample": 3, "crop_pct": 0.875, "stretch_from": 384},
  "PoolFormer":   {"stats": "imagenet", "short": true, "size": 224, "resample": 3, "crop_pct": 0.9, "do_center_crop": true, "crop_size": 224},
  "Levit":        {"stats": "imagenet", "short": true, "size": 224, "resample": 3, "crop_pct": 0.875, "do_center_crop": true, "crop_size": 224},
  "Bit":          {"stats": "clip", "short": true, "size": 224, "resample": 3, "do_center_crop": true, "crop_size": 224},
  "CLIP":         {"stats": "clip", "short": true, "size": 224, "resample": 3, "do_center_crop": true, "crop_size": 224},
  "MobileNetV1":  {"stats": "half", "short": true, "size": 256, "do_center_crop": true, "crop_size": 224},
  "MobileNetV2":  {"stats": "half", "short": true, "size": 256, "do_center_crop": true, "crop_size": 224},
  "MobileViT":    {"short": true, "size": 224, "resample": 3, "do_center_crop": true, "crop_size": 256, "do_normalize": false, "do_flip_channel_order": true},
  "Detr":            {"stats": "imagenet", "short": true, "size": 800, "max_size": 1333},
  "ConditionalDetr": {"stats": "imagenet", "short": true, "size": 800, "max_size": 1333},
  "DeformableDetr":  {"stats": "imagenet", "short": true, "size": 800, "max_size": 1333},
  "Yolos":           {"stats": "imagenet", "short": true, "size": 800, "max_size": 1333},
  "half":     {"image_mean": 0.5, "image_std": 0.5},
  "imagenet": {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]},
  "clip":     {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}
})";

int64_t stated_extent(double number) {
  if (!(number >= 1 && number <= limits::kSpatialExtent))
    fail("{} is no size of a picture", number);
  return static_cast<int64_t>(number);
}

/// A number for both, a list that ends in the two, or {"height", "width"}.
Shape stated_size(const json& size) {
  if (size.is_number()) return Shape(2, stated_extent(size));
  if (size.is_array())
    return {stated_extent(size.at(size.size() - 2)), stated_extent(size.at(size.size() - 1))};
  return {stated_extent(size.at("height")), stated_extent(size.at("width"))};
}

Shape before_cropping(const Shape& size, double fraction) {
  return {stated_extent(size[0] / fraction), stated_extent(size[1] / fraction)};
}

/// A number or a list of them, times `factor`.
std::vector<float> stated_levels(const json& levels, double factor) {
  std::vector<float> scaled;
  for (const json& level : levels)
    scaled.push_back(static_cast<float>(level.get<double>() * factor));
  return scaled;
}

json without_nulls(const json& config) {
  json kept = json::object();
  kept.merge_patch(config);
  return kept;
}

/// The file's keys over its class's defaults.
json with_processor_defaults(const json& config) {
  const json known = json::parse(kProcessorDefaults);
  std::string name =
      config.value("image_processor_type", config.value("feature_extractor_type", ""));
  name.resize(std::min({name.find("ImageProcessor"), name.find("FeatureExtractor"), name.size()}));
  json whole = known.at("");
  whole.update(known.value(name, json::object()));
  if (whole.contains("stats")) whole.update(known.at(whole["stats"].get<std::string>()));
  whole.update(config);
  return whole;
}

/// `size` may be a height and a width, a short side, that with a limit on the long one, or a box.
void read_processor_fit(const json& config, StatedInput& input) {
  constexpr const char* kFilters[] = {"nearest", "lanczos", "bilinear", "bicubic"};
  const size_t filter = config.at("resample");
  if (filter >= std::size(kFilters)) fail("the resampling filter {} is not supported", filter);
  Fit& fit = input.fit;
  fit.resize = std::string("pillow-") + kFilters[filter];
  if (!config.at("do_resize").get<bool>() || !config.contains("size")) return;

  json size = config["size"];
  if (size.is_number() && config.value("short", false)) size = {{"shortest_edge", size}};
  const bool crops = config.value("do_center_crop", false);
  if (size.contains("max_height")) {
    fit = {"letterbox",
           {stated_extent(size["max_height"]), stated_extent(size.at("max_width"))},
           {},
           fit.resize};
    fit.scaled = fit.size;
  } else if (!size.contains("shortest_edge")) {
    fit.size = fit.scaled = stated_size(size);
  } else if (!crops && !config.contains("crop_pct")) {
    input.short_side = stated_extent(size["shortest_edge"]);
    input.long_side = stated_extent(size.value("longest_edge", config.value("max_size", 1e6)));
  } else {
    fit.size = fit.scaled = stated_size(size["shortest_edge"]);
    if (fit.size[0] >= config.value("stretch_from", INT64_MAX)) return;
    fit.name = "crop";
    fit.scaled = before_cropping(fit.size, config.value("crop_pct", 1.0));
  }
  if (crops) fit.size = stated_size(config.at("crop_size"));
}

}  // namespace

std::vector<StatedInput> timm_inputs(const json& config) {
  const json own = without_nulls(config.value("pretrained_cfg", config));
  if (!own.contains("input_size") || !own.contains("mean")) return {};
  std::vector<StatedInput> inputs;
  for (const std::string phase : {"", "test_"}) {
    if (!own.contains(phase + "input_size")) continue;
    const std::string mode = own.value("crop_mode", "center");
    if (mode != "center" && mode != "squash" && mode != "border")
      fail("the crop mode '{}' is not supported", mode);
    Fit fit{mode == "center"   ? "crop"
            : mode == "squash" ? "stretch"
                               : "letterbox",
            stated_size(own[phase + "input_size"])};
    fit.scaled =
        before_cropping(fit.size, own.value(phase + "crop_pct", own.value("crop_pct", 0.875)));
    fit.resize = "pillow-" + own.value("interpolation", "bicubic");
    check_resize_method(fit.resize);
    fit.rounds_to_even = mode != "border";
    if (mode == "border") fit.fill = stated_levels(own["mean"], 255);
    inputs.push_back({.fit = fit,
                      .mean = stated_levels(own["mean"], 255),
                      .std = stated_levels(own.at("std"), 255)});
  }
  return inputs;
}

StatedInput transformers_input(const json& file) {
  const json config = with_processor_defaults(without_nulls(file));
  StatedInput input{.bgr = config.value("do_flip_channel_order", false)};
  read_processor_fit(config, input);
  // A pixel is multiplied by the factor, less 1 with an offset, and then normalised.
  const double unit =
      config.at("do_rescale").get<bool>() ? 1 / config.value("rescale_factor", 1 / 255.0) : 1;
  const bool normalizes = config["do_normalize"];
  if (normalizes && !config.contains("image_mean")) return input;
  input.mean = stated_levels(normalizes ? config["image_mean"] : json(0), unit);
  input.std = stated_levels(normalizes ? config.at("image_std") : json(1), unit);
  for (float& mean : input.mean)
    mean += static_cast<float>(config.value("rescale_offset", false) ? unit : 0);
  if (config.value("include_top", false)) {
    const std::vector<float> again = stated_levels(config.at("image_std"), 1);
    input.std.resize(again.size(), input.std.at(0));
    std::ranges::transform(input.std, again, input.std.begin(), std::multiplies());
  }
  return input;
}

std::optional<StatedInput> ultralytics_input(const std::map<std::string, std::string>& metadata) {
  // YOLOv5 writes only these two.
  if (!metadata.contains("stride") || !metadata.contains("names")) return {};
  const bool classifies = metadata.contains("task") && metadata.at("task") == "classify";
  StatedInput input{.fit = {classifies ? "crop" : "letterbox"}, .mean = {0}, .std = {255}};
  // OpenCV's linear resizing is TensorFlow's.
  if (classifies) input.fit.resize = "pillow-bilinear";
  input.fit.rounds_to_even = classifies;
  if (metadata.contains("imgsz"))
    input.fit.size = input.fit.scaled = stated_size(json::parse(metadata.at("imgsz")));
  return input;
}

std::string stated_class_names(const json& config) {
  const json own = without_nulls(config);
  json names = own.value(
      "id2label",
      own.value("label_names",
                own.value("pretrained_cfg", json::object()).value("label_names", json())));
  // transformers numbers the classes that nobody has named.
  if (names.empty() || names.front() == "LABEL_0") return "";
  const json descriptions = own.value("label_descriptions", json::object());
  for (json& name : names) {
    if (name.is_string()) name = descriptions.value(name.get<std::string>(), name);
  }
  return names.dump();
}

}  // namespace cnnscope
