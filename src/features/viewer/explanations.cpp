// The viewer's answers about a prediction, and about attention.
#include <algorithm>
#include <cmath>

#include "cnnscope/figure.h"
#include "core/shape.h"
#include "features/viewer/inputs.h"
#include "features/viewer/packet.h"
#include "features/viewer/run.h"
#include "model/detections.h"
#include "render/raster.h"
#include "render/slices.h"

namespace cnnscope {
namespace {

/// A place has no size, and would overlap nothing.
std::array<double, 4> grown(const std::array<double, 4>& box) {
  constexpr double kMargin = 2;
  return {box[0] - kMargin, box[1] - kMargin, box[2] + kMargin, box[3] + kMargin};
}

/// A change renumbers the boxes and moves them, so the page names one by its class and its place.
/// Where no such box is listed any more, the best candidate in that place is explained.
void choose_box(const Answer& answer, const std::vector<int64_t>& corners,
                ExplainOptions& options) {
  std::array<double, 4> wanted{};
  std::ranges::copy(corners, wanted.begin());
  wanted = grown(wanted);
  double best = 0.5;
  const std::vector<Detection>& boxes = boxes_of(answer);
  for (int64_t i = 0; i < std::ssize(boxes); ++i) {
    const double overlap = overlap_of(grown(boxes[i].box), wanted);
    if (boxes[i].index != options.class_index || overlap <= best) continue;
    best = overlap;
    options.box = i;
  }
  if (options.box) {
    options.class_index.reset();
  } else {
    options.region.assign(wanted.begin(), wanted.end());
  }
}

}  // namespace

ExplainOptions ViewerRun::explain_options(const QueryReader& query,
                                          const std::string& method) const {
  ExplainOptions options{method};
  options.input = origin_.shown;
  if (query.has("layer")) options.layer = layer_at(query.number("layer")).name;
  if (query.has("scores")) options.scores = layer_at(query.number("scores")).name;
  if (shared_.names.are_given) options.labels = shared_.names.names;
  options.class_index = query.optional_number("class");
  if (query.has("box")) choose_box(answer(), query.numbers("box", 4), options);
  return options;
}

std::string ViewerRun::explanation(const QueryReader& query, const StepProgress& progress) const {
  const std::string method = query.text("method");
  if (is_one_of(method, "channels field maximize"))
    fail<UsageError>("the viewer does not draw the method '{}'", method);
  ExplainOptions options = explain_options(query, method);
  options.progress = progress;
  const Explanation found = explain(traced_job(), options);
  Packet packet;
  nlohmann::json entry = {{"method", found.method},
                          {"layer", &feed().layer(found.layer) - feed().graph->layers.data()},
                          {"headline", found.headline},
                          {"target", found.target},
                          {"allZero", found.all_zero}};
  if (found.mark && shows_main_input()) entry["box"] = found.mark->box;
  if (is_one_of(method, "gradient guided deconvnet integrated")) {
    entry["picture"] = packet.add(map_picture(found));
  } else if (found.placement.grid.empty()) {
    fail("layer '{}' is not known to lie in the input, so its map cannot be laid over it",
         found.layer);
  } else {
    const Tensor heat = over_input(channel_norms(found.maps.at(0)), found.placement,
                                   feed().inputs[input_].layout.extents, Blend::linear);
    entry["heat"] = packet.add(make_tiles(heat, {0}));
  }
  return packet.finish(entry);
}

std::string ViewerRun::contributions(const QueryReader& query, const StepProgress& progress) const {
  ExplainOptions options = explain_options(query, "channels");
  options.count = 1;
  options.progress = progress;
  const Tensor drops = batch_item(explain(job_, options).values);
  Packet packet;
  return packet.finish(
      {{"drops", packet.add(std::vector(drops.values().begin(), drops.values().end()))}});
}

std::string ViewerRun::attention(int64_t layer, const Shape& at) const {
  ExplainOptions options{"attention", layer_at(layer).name};
  options.input = origin_.shown;
  options.at = {at};
  const Explanation found = explain(traced_job(), options);
  Packet packet;
  nlohmann::json maps = nlohmann::json::array();
  for (const Tensor& map : found.maps)
    maps.push_back(packet.add(make_tiles(Slices(map).middle(), {0})));
  return packet.finish(
      {{"maps", std::move(maps)},
       {"covers", describe_cover(found.placement.grid, found.placement.to_input)}});
}

}  // namespace cnnscope
