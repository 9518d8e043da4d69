#include "model/preprocess.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "model/conventions.h"
#include "model/pixel_range.h"

namespace cnnscope {
namespace {

std::string listed(const std::vector<float>& values) {
  const bool same = std::count(values.begin(), values.end(), values[0]) == std::ssize(values);
  std::string text = fmt::format("{:g}", values[0]);
  for (size_t i = 1; !same && i < values.size(); ++i) text += fmt::format(", {:g}", values[i]);
  return same ? text : "[" + text + "]";
}

}  // namespace

std::string Preprocessing::describe() const {
  if (mean.empty()) return fmt::format("{}: {}", name, reason);
  const std::string formula = name == "unit"  ? "0 to 1"
                              : name == "raw" ? "0 to 255"
                              : name == "signed"
                                  ? "-1 to 1"
                                  : fmt::format("(x - {}) / {}", listed(mean), listed(std));
  return fmt::format("{} ({}{}){}: {}{}", name, formula, bgr ? ", BGR" : "",
                     guessed ? ", only a guess" : "", reason,
                     guessed ? ". If you know better, set " + option("preprocess") : "");
}

Preprocessing choose_preprocessing(const ModelState& model, const GraphPtr& graph, int input,
                                   const PictureOptions& options) {
  const ModelInfo& info = model.network.info();
  const int channel_axis = picture_axes(info.inputs[input]).value().channels;
  const int64_t channels =
      channel_axis < 0 ? 1 : graph->shape(graph->inputs[input].view)[channel_axis];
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
    chosen = inferred_preprocessing(model, graph, input, channels, {});
  }
  if ((options.bgr || metadata_says_bgr(info)) && channels >= 3 && !chosen.bgr) {
    chosen.bgr = true;
    if (chosen.name == "torch") {
      std::swap(chosen.mean[0], chosen.mean[2]);
      std::swap(chosen.std[0], chosen.std[2]);
    }
  }
  return custom ? further_normalized(chosen, options.mean, options.std) : chosen;
}

}  // namespace cnnscope
