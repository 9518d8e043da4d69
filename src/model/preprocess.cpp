#include "model/preprocess.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "model/conventions.h"
#include "model/detector.h"
#include "model/pixel_range.h"

namespace cnnscope {
namespace {

Fit choose_fit(const ModelInfo& info, const Graph& graph, const StatedInput* stated,
               const Shape& size, const PictureOptions& options) {
  Fit fit = stated ? stated->fit
                   : Fit{.resize = is_from_pytorch(info, graph) ? "pillow-bilinear" : "bilinear"};
  if (options.resize != "auto") fit.resize = options.resize;
  check_resize_method(fit.resize);
  if (options.fit != "auto") {
    if (options.fit != "stretch" && options.fit != "crop" && options.fit != "letterbox") {
      fail<UsageError>("there is no fit '{}'. Use auto, stretch, crop or letterbox", options.fit);
    }
    // The stated margin belongs to the stated way of cropping.
    if (options.fit != fit.name || fit.name == "stretch")
      fit = {.name = options.fit, .resize = fit.resize, .rounds_to_even = true};
  } else if (options.crop_fraction && fit.name != "crop") {
    fit = {.name = "crop", .resize = fit.resize, .rounds_to_even = true};
  }
  const double fraction = options.crop_fraction.value_or(1);
  if (!(fraction >= 0.01 && fraction <= 1))
    fail<UsageError>("{} is a share from 0.01 to 1, such as 0.875", option("crop_fraction"));
  Shape scaled = size;
  for (size_t axis = 0; axis < 2; ++axis) {
    scaled[axis] = options.crop_fraction || fit.size.empty()
                       ? static_cast<int64_t>(size[axis] / fraction)
                       : size[axis] * fit.scaled[axis] / fit.size[axis];
  }
  fit.size = size;
  fit.scaled = scaled;
  return fit;
}

std::string listed(const std::vector<float>& values) {
  const bool same = std::count(values.begin(), values.end(), values[0]) == std::ssize(values);
  return same ? fmt::format("{:g}", values[0]) : fmt::format("[{:g}]", fmt::join(values, ", "));
}

}  // namespace

std::string Preprocessing::describe() const {
  if (mean.empty()) return fmt::format("{}: {}", name, reason);
  const std::string formula = name == "unit"  ? "0 to 1"
                              : name == "raw" ? "0 to 255"
                              : name == "signed"
                                  ? "-1 to 1"
                                  : fmt::format("(x - {}) / {}", listed(mean), listed(std));
  return fmt::format(
      "{} ({}{}){}: {}{}{}", name, formula, bgr ? ", BGR" : "", guessed ? ", only a guess" : "",
      reason, guessed ? ". If you know better, set " + option("preprocess") : "",
      order_guessed ? ". BGR is only a guess, which " + option("rgb") + " overrides" : "");
}

Preprocessing choose_preprocessing(const Feed& feed, int input, const PictureOptions& options) {
  const ModelState& model = ModelState::of(feed.model);
  const GraphPtr& graph = feed.graph;
  const ModelInfo& info = model.network.info();
  const std::optional<PictureAxes> axes = picture_axes(info.inputs[input]);
  const int channel_axis = axes ? axes->channels : info.inputs[input].channel_axis;
  const int64_t channels =
      channel_axis < 0 ? 1 : graph->shape(graph->inputs[input].view)[channel_axis];
  const Shape size =
      permuted(graph->shape(graph->inputs[input].view), spatial_axes(info.inputs[input]));
  if (const auto& given = options.exactly;
      given && std::ssize(given->mean) == channels && given->fit.size == size)
    return *given;
  const StatedInput* stated = model.stated.of(info.inputs[input]);
  const std::optional<StatedInput> usual =
      !stated && channels == 3 && input == feed.main_input().number ? family_input(feed)
                                                                    : std::nullopt;
  if (usual) stated = &*usual;
  const bool custom = !options.mean.empty() || !options.std.empty();
  Preprocessing chosen;
  if (options.preprocess != "auto") {
    chosen = convention(options.preprocess, channels, "as asked");
  } else if (custom) {
    const bool unit = is_on_unit_scale(options.mean, options.std);
    chosen =
        convention(unit ? "unit" : "raw", channels,
                   fmt::format("as asked, taking the mean and std to be for pixels from 0 to {}",
                               unit ? 1 : 255));
  } else {
    chosen = inferred_preprocessing(model, graph, input, channels,
                                    stated ? stated->range(channels) : std::nullopt);
  }
  if (options.bgr && options.rgb)
    fail<UsageError>("choose one of {} and {}", option("rgb"), option("bgr"));
  if (options.bgr || options.rgb || metadata_says_bgr(info)) {
    chosen = in_order(chosen, !options.rgb);
    chosen.order_guessed = false;
  }
  if (custom) chosen = further_normalized(chosen, options.mean, options.std);
  chosen.fit = choose_fit(info, *graph, stated, size, options);
  return chosen;
}

}  // namespace cnnscope
