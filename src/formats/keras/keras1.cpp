#include "formats/keras/tables.h"

namespace cnnscope::keras {
namespace {

constexpr std::pair<std::string_view, std::string_view> kKeras1Names[] = {
    {"nb_filter", "filters"},   {"filter_length", "kernel_size"},
    {"subsample", "strides"},   {"subsample_length", "strides"},
    {"stride", "strides"},      {"atrous_rate", "dilation_rate"},
    {"border_mode", "padding"}, {"bias", "use_bias"},
    {"output_dim", "units"},    {"pool_length", "pool_size"},
    {"length", "size"},         {"p", "rate"},
    {"sigma", "stddev"},
};

void upgrade_merge(std::string& type, Json& config) {
  constexpr std::pair<std::string_view, std::string_view> kModes[] = {
      {"sum", "Add"},     {"mul", "Multiply"},       {"ave", "Average"},
      {"max", "Maximum"}, {"concat", "Concatenate"}, {"dot", "Dot"},
  };
  const bool is_code = config["mode_type"].is_string() && config["mode_type"].text != "raw";
  if (is_code) fail<Unsupported>("merges with Python code, which is never run");
  for (const auto& [mode, merger] : kModes) {
    if (config["mode"].text == mode) type = merger;
  }
  if (type == "Merge") Config(config).reject("mode");
  Json settings = Json::object();
  if (type == "Concatenate") settings.add("axis", config["concat_axis"]);
  if (type == "Dot") settings.add("axes", config["dot_axes"]);
  for (const std::string_view key :
       words("mode mode_type concat_axis dot_axes layers arguments output_shape output_shape_type "
             "output_mask output_mask_type")) {
    config.take(key);
  }
  for (size_t i = 0; i < settings.keys.size(); ++i) config.add(settings.keys[i], settings.items[i]);
}

/// ZeroPadding2D also took (top, bottom, left, right), or a dictionary of them.
Json paired_padding(const Json& padding) {
  std::vector<Json> sides = padding.items;
  if (padding.is_object()) {
    sides.clear();
    for (const char* side : {"top_pad", "bottom_pad", "left_pad", "right_pad"}) {
      sides.push_back(Json::of(padding[side].number));
    }
  }
  if (sides.size() != 4) return padding;
  return Json::array({Json::array({sides[0], sides[1]}), Json::array({sides[2], sides[3]})});
}

}  // namespace

void upgrade_keras1(std::string& type, Json& config) {
  if (type == "Merge") upgrade_merge(type, config);
  for (std::string& key : config.keys) {
    for (const auto& [old_name, name] : kKeras1Names) {
      if (key == old_name) key = name;
    }
  }
  for (const std::string_view key : words("init beta_init gamma_init")) config.take(key);

  std::vector<Json> kernel_size;
  for (const std::string_view key : words("nb_row nb_col kernel_dim1 kernel_dim2 kernel_dim3")) {
    if (config.has(key)) kernel_size.push_back(config.take(key));
  }
  if (!kernel_size.empty()) config.add("kernel_size", Json::array(std::move(kernel_size)));

  if (config.has("dim_ordering")) {
    Json ordering = config.take("dim_ordering");
    if (ordering.text == "th") ordering.text = "channels_first";
    if (ordering.text == "tf") ordering.text = "channels_last";
    config.add("data_format", std::move(ordering));
  }
  if (type == "ZeroPadding2D") config.add("padding", paired_padding(config.take("padding")));
}

}  // namespace cnnscope::keras
