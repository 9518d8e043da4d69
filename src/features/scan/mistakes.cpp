// The figures of where the model is wrong, and where it looks.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/error.h"
#include "core/ordered_work.h"
#include "core/text.h"
#include "features/scan/evidence.h"
#include "model/backdrop.h"
#include "render/gallery.h"
#include "render/raster.h"

namespace cnnscope {
namespace {

constexpr size_t kMistakesDrawn = 12;
constexpr int64_t kMostClassCams = 100;
constexpr int64_t kCamSide = 160;

/// The CAM for each of these classes, from 0 to 1, as (height, width, 1) of the input.
std::vector<Tensor> cams_of(const ScanContext& context, const Tensor& pixels,
                            std::span<const int32_t> classes) {
  const Shape& size = context.scan.size;
  const int input = context.feed.main_input().number;
  JobState state{context.feed, context.inputs_for(pixels), {{input, {}}}, {{input, {size}}}};
  state.feed.options.threads = 1;
  const Job job = std::move(state).into_job();
  std::vector<Tensor> cams;
  for (const int32_t number : classes) {
    const Explanation cam =
        explain(job, {.class_index = number, .scores = context.scan.classifier.layer});
    if (cam.placement.grid.empty()) fail("no layer's maps are known to lie in the picture");
    cams.push_back(spread(heat_of(cam.maps.at(0), 0), cam.placement, std::vector<Affine>(2), size));
  }
  return cams;
}

Picture shown_pixels(const Tensor& pixels) {
  return scaled_picture(pixel_picture(pixels),
                        1.0 * kCamSide / std::max(pixels.shape()[0], pixels.shape()[1]));
}

Picture under_heat(const Picture& rgb, const Tensor& heat) {
  const Shape size = {heat.shape()[0], heat.shape()[1]};
  const std::vector<Affine> zoom = {{1.0 * rgb.height / size[0]}, {1.0 * rgb.width / size[1]}};
  const MapPlacement whole{size, std::vector<Affine>(2), {{0, 0}, size}};
  return overlaid(rgb, spread(heat, whole, zoom, {rgb.height, rgb.width}), colour_map("inferno"),
                  {0, 0, rgb.width, rgb.height});
}

Figure gallery_of(const PageText& text, const std::vector<Panel>& panels) {
  return figure_of(draw_gallery(text, panels, colour_map("inferno")));
}

/// How many pictures get a CAM: a moment's work, or a small share of the scan's.
int64_t cam_budget(const ScanContext& context) {
  constexpr int64_t kCheapMultiplyAdds = 50'000'000'000;
  constexpr int64_t kFewest = 16;
  constexpr int64_t kOverhead = 200'000'000;
  const Graph& graph = *context.feed.graph;
  int64_t each = kOverhead;
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (graph[id].primitive) each += graph[id].primitive->multiply_adds(graph.site(id));
  }
  return std::max<int64_t>(
      {kCheapMultiplyAdds / each, std::ssize(context.scan.data.pictures) / 32, kFewest});
}

}  // namespace

std::vector<ClassCam> class_cams(const ScanContext& context, const Evaluation& evaluation) {
  const DataSet& data = context.scan.data;
  std::map<int32_t, std::vector<int32_t>> members;
  std::map<int32_t, int64_t> mistakes;
  for (int32_t i = 0; i < std::ssize(data.pictures); ++i) {
    const int32_t truth = evaluation.true_class(data.pictures[i]);
    if (truth < 0) continue;
    members[truth].push_back(i);
    mistakes[truth] += data.pictures[i].predicted == truth ? 0 : 1;
  }
  std::vector<int32_t> classes = evaluation.columns;
  std::erase_if(classes, [&](int32_t k) { return !members.contains(k); });
  if (std::ssize(classes) > kMostClassCams) {
    std::ranges::stable_sort(classes, std::greater(), [&](int32_t k) { return mistakes[k]; });
    classes.resize(kMostClassCams);
  }
  const int64_t each =
      std::max<int64_t>(cam_budget(context) / std::max<int64_t>(std::ssize(classes), 1), 2);
  std::vector<ClassCam> means;
  std::vector<std::pair<size_t, int32_t>> sample;
  for (const int32_t k : classes) {
    const std::vector<int32_t> own = spread_sample(members[k], each);
    for (const int32_t picture : own) sample.emplace_back(means.size(), picture);
    means.push_back({evaluation.name(k), std::ssize(own), std::ssize(members[k]),
                     Tensor::filled({}, 0), Tensor::filled({}, 0)});
  }
  OrderedWork<std::pair<Tensor, Tensor>> work(std::ssize(sample), [&](int64_t i) {
    const Tensor pixels = context.pixels_of(sample[i].second);
    return std::pair(cams_of(context, pixels, {&classes[sample[i].first], 1})[0], pixels);
  });
  for (const auto& item : sample) {
    ClassCam& mean = means[item.first];
    const auto add = [&](Tensor& sum, const Tensor& more) {
      const Tensor count = Tensor::filled({}, static_cast<float>(mean.sampled));
      sum = elementwise(BinaryOp::add, sum, elementwise(BinaryOp::divide, more, count));
    };
    const auto [heat, pixels] = work.next();
    add(mean.heat, heat);
    add(mean.pixels, pixels);
  }
  return means;
}

Figure draw_class_cams(const ScanContext& context, const Evaluation& evaluation) {
  std::vector<Panel> panels;
  for (const ClassCam& cam : class_cams(context, evaluation)) {
    panels.push_back({{under_heat(shown_pixels(cam.pixels), heat_of(cam.heat, 0))},
                      cam.name,
                      fmt::format("{} of {}", cam.sampled, counted(cam.pictures, "picture"))});
  }
  PageText text{"Each class's mean CAM", {"over its mean picture"}};
  if (evaluation.sizes.size() > kMostClassCams)
    text.notes.push_back(fmt::format("the {} classes with most mistakes", panels.size()));
  return gallery_of(text, panels);
}

std::vector<int32_t> drawn_mistakes(const Scan& scan, const Evaluation& evaluation) {
  std::vector<int32_t> worst = evaluation.mistakes;
  std::erase_if(worst, [&](int32_t i) { return scan.data.pictures[i].predicted < 0; });
  worst.resize(std::min(worst.size(), kMistakesDrawn));
  return worst;
}

Figure draw_mistakes(const ScanContext& context, const Evaluation& evaluation) {
  const std::vector<int32_t> worst = drawn_mistakes(context.scan, evaluation);
  if (worst.empty()) fail<UsageError>("this scan has no mistakes to draw");
  OrderedWork<Panel> work(std::ssize(worst), [&](int64_t i) {
    const ScanPicture& picture = context.scan.data.pictures[worst[i]];
    const std::array classes = {picture.predicted, evaluation.true_class(picture)};
    const Tensor pixels = context.pixels_of(worst[i]);
    const std::vector<Tensor> cams = cams_of(context, pixels, classes);
    const Picture rgb = shown_pixels(pixels);
    return Panel{{rgb, under_heat(rgb, cams[0]), under_heat(rgb, cams[1])},
                 fmt::format("{} taken for {}, {:.1f}%", evaluation.name(classes[1]),
                             evaluation.name(classes[0]), 100 * picture.probability),
                 picture.name};
  });
  std::vector<Panel> panels(worst.size());
  for (Panel& panel : panels) panel = work.next();
  return gallery_of({"The surest mistakes",
                     {fmt::format("{} of {}", worst.size(), evaluation.mistakes.size()),
                      "each picture, the CAM of the answer, and that of its true class"}},
                    panels);
}

Figure draw_shortcut(const ScanContext& context, const Evaluation& evaluation,
                     const Shortcut& shortcut) {
  constexpr Rgb kMarkColour = {255, 61, 113};
  constexpr size_t kShown = 6;
  std::vector<Panel> panels;
  for (const int32_t picture : spread_sample(shortcut.pictures, kShown)) {
    Picture rgb = shown_pixels(context.pixels_of(picture));
    const auto zoomed = [&](size_t i) {
      return shortcut.box[i] * (i % 2 == 0 ? rgb.height : rgb.width) / context.scan.size[i % 2];
    };
    outline(rgb, {zoomed(1), zoomed(0), zoomed(3), zoomed(2)}, kMarkColour, 2);
    panels.push_back({{rgb}, context.scan.data.pictures[picture].name});
  }
  return gallery_of({"A shortcut to " + evaluation.name(shortcut.predicted)}, panels);
}

std::vector<ClassCam> class_cams(const Model& model, const Scan& scan, int threads) {
  const ThreadScope scope(threads);
  return class_cams({model, scan, {}}, scan.evaluation());
}

Figure draw_mistakes(const Model& model, const Scan& scan, int threads) {
  const ThreadScope scope(threads);
  return draw_mistakes({model, scan, {}}, scan.evaluation());
}

}  // namespace cnnscope
