// Explanations and inversions as figures.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "cnnscope/figure.h"
#include "core/shape.h"
#include "ops/movement.h"
#include "render/gallery.h"
#include "render/raster.h"
#include "render/slices.h"

namespace cnnscope {
namespace {

constexpr int64_t kCurveHeight = 130;
constexpr int64_t kCurveWidth = 720;
/// A gradient's few largest values would leave the rest black.
constexpr double kOutliers = 0.005;

Palette heat_colours() { return colour_map("inferno"); }

bool is_cam(const Explanation& explanation) { return explanation.method.ends_with("cam"); }

/// The slice at `depth`, from 0 to 1, as (height, width, channels). A plain vector is one row.
Tensor slice_at(const Tensor& map, double depth) {
  const Slices slices(map.rank() == 1 ? map.reshaped({map.size(), 1}) : map);
  return slices[static_cast<int64_t>(depth * slices.count)];
}

double strongest_depth(const Tensor& map) {
  const int64_t slices = Slices(map).count;
  if (slices == 1) return 0.5;
  const Tensor heat = heat_of(map, 0);
  const auto peak = std::ranges::max_element(heat.values());
  const int64_t slice = (peak - heat.values().begin()) / (heat.size() / slices);
  return *peak > 0 ? (slice + 0.5) / slices : 0.5;
}

/// One map of an explanation, and the part of the input that goes with it.
struct Scene {
  Scene(const Explanation& explanation, size_t index)
      : map(explanation.maps.at(index)), input(explanation.backdrop.pixels) {
    if (index < explanation.units.size() && explanation.method != "field") {
      cut_to(explanation.units[index].field);
    }
    if (explanation.method != "maximize") depth = strongest_depth(map);
    slice += static_cast<int64_t>(depth * Slices(input).count);
  }

  void cut_to(const Region& field) {
    if (field.size.empty() || element_count(field.size) == 0) return;
    prim::Lattice lattice{field.first, Shape(map.rank(), 1)};
    lattice.starts.push_back(0);
    Shape shape = field.size;
    shape.push_back(map.shape().back());
    const prim::Slice cut(lattice, shape);
    map = evaluate(cut, {&map, 1});
    input = evaluate(cut, {&input, 1});
    slice = field.first[0];
  }

  Tensor map;
  Tensor input;
  double depth = 0.5;
  /// For a volume, the input's slice that is shown.
  int64_t slice = 0;
};

/// Pixels as a picture, or a sequence as a plot.
Picture signal_picture(const Tensor& pixels, double depth, const Picture& background = {}) {
  const Tensor plane = slice_at(pixels, depth);
  return pixels.rank() <= 2 ? line_plot(plane, kCurveHeight, kCurveWidth, background)
                            : pixel_picture(plane);
}

Picture heat_over_input(const Explanation& explanation, const Scene& scene, double ignored) {
  const Tensor heat = slice_at(heat_of(scene.map, ignored), scene.depth);
  if (scene.input.rank() <= 2) {
    Tensor dimmed(heat.shape());
    std::ranges::transform(heat.values(), dimmed.data(), [](float value) { return 0.7F * value; });
    return signal_picture(scene.input, scene.depth, heat_picture(dimmed, heat_colours()));
  }
  const Picture& own = explanation.backdrop.picture;
  if (is_cam(explanation) && own.samples) {
    return overlaid(own, heat, heat_colours(),
                    explanation.backdrop.preprocessing.fit.place(own.height, own.width));
  }
  const Picture input = signal_picture(scene.input, scene.depth);
  return overlaid(input, heat, heat_colours(), {{input.height, input.width}});
}

int64_t longest_side(const std::vector<Panel>& panels) {
  int64_t longest = 1;
  for (const Panel& panel : panels) {
    for (const Picture& picture : panel.pictures)
      longest = std::max({longest, picture.height, picture.width});
  }
  return longest;
}

/// Scales all pictures alike, so that the largest has sides of about `side`. Plots stay as they
/// are.
void fit_panels(std::vector<Panel>& panels, const Tensor& input, int64_t side) {
  if (input.rank() <= 2) return;
  double factor = 1.0 * side / longest_side(panels);
  if (factor >= 3) factor = std::round(factor);
  if (factor > 0.85 && factor < 1.15) return;
  for (Panel& panel : panels) {
    for (Picture& picture : panel.pictures) picture = scaled_picture(picture, factor);
  }
}

void outline_region(Picture& picture, const Tensor& input, const Region& region, Rgb colour) {
  if (region.size.empty()) return;
  const auto span = [&](int from_end, int64_t pixels) -> std::pair<int64_t, int64_t> {
    const int axis = rank_of(region.size) - from_end;
    if (axis < 0) return {0, pixels};
    const int64_t extent = input.shape()[axis];
    return {region.first[axis] * pixels / extent, ceil_div(region.size[axis] * pixels, extent)};
  };
  const auto [left, width] = span(1, picture.width);
  const auto [top, height] = span(2, picture.height);
  outline(picture, {left, top, width, height}, colour, 2);
}

std::string title_of(const std::string& method) {
  static const std::map<std::string, std::string> titles = {
      {"gradcam", "Grad-CAM"},      {"hirescam", "HiResCAM"},
      {"layercam", "LayerCAM"},     {"gradient", "Gradient"},
      {"deconvnet", "Deconvnet"},   {"guided", "Guided backpropagation"},
      {"field", "Receptive field"}, {"maximize", "What excites it most"}};
  return titles.at(method);
}

/// Empty unless the preprocessing is a guess.
std::string guess_in_words(const Backdrop& backdrop) {
  const Preprocessing& chosen = backdrop.preprocessing;
  if (!chosen.has_guess()) return {};
  return fmt::format("preprocessing guessed: {}{}", chosen.name, chosen.bgr ? ", BGR" : "");
}

/// The picture, over a line of text if there is one.
Figure captioned(const Picture& picture, const std::string& caption) {
  if (caption.empty()) return Figure(picture);
  const TextLine line(caption, Font::label);
  Canvas canvas(picture.height + 24, std::max(picture.width, line.width + 12),
                figure_palette(heat_colours()));
  canvas.picture(0, 0, picture);
  canvas.text(6, picture.height + 17, line, ink::kMuted);
  return figure_of(std::move(canvas));
}

std::vector<Panel> unit_panels(const Explanation& explanation) {
  std::vector<Panel> panels;
  for (size_t i = 0; i < explanation.units.size(); ++i) {
    const Unit& unit = explanation.units[i];
    Panel panel{{map_picture(explanation, i)}, fmt::format("channel {}", unit.channel)};
    if (!unit.at.empty()) panel.caption += fmt::format(" at {}", fmt::join(unit.at, ", "));
    if (explanation.method != "maximize") {
      panel.pictures.push_back(input_picture(explanation, i));
      panel.caption += "  ·  " + number_label(unit.activation);
      if (explanation.backdrop.pixels.rank() > 3) {
        panel.detail = fmt::format("slice {} of the input", Scene(explanation, i).slice);
      }
    }
    panels.push_back(std::move(panel));
  }
  return panels;
}

}  // namespace

Picture map_picture(const Explanation& explanation, size_t map) {
  const Scene scene(explanation, map);
  const std::string& method = explanation.method;
  if (is_cam(explanation)) return heat_over_input(explanation, scene, 0);
  if (method == "field") return heat_over_input(explanation, scene, kOutliers / 5);
  if (method == "maximize" || scene.map.rank() <= 2) return signal_picture(scene.map, scene.depth);
  if (method != "gradient") return signed_picture(slice_at(scene.map, scene.depth));
  return heat_picture(heat_of(slice_at(scene.map, scene.depth), kOutliers), heat_colours());
}

Picture input_picture(const Explanation& explanation, size_t map) {
  const Scene scene(explanation, map);
  return signal_picture(scene.input, scene.depth);
}

Figure draw(const Explanation& explanation) {
  const Tensor& input = explanation.backdrop.pixels;
  const std::string guess = guess_in_words(explanation.backdrop);
  if (is_cam(explanation) && input.rank() == 3) return captioned(map_picture(explanation), guess);
  const bool is_field = explanation.method == "field";
  const bool is_made = explanation.method == "maximize";
  const bool names_layer = is_cam(explanation) || !explanation.units.empty();
  PageText text{title_of(explanation.method) + (names_layer ? ": " + explanation.layer : ""),
                {explanation.target}};
  if (!guess.empty()) text.notes.push_back(guess);
  if (explanation.all_zero) text.notes.emplace_back("the map is all zero");

  std::vector<Panel> panels;
  if (!explanation.units.empty() && !is_field) {
    panels = unit_panels(explanation);
    if (!is_made) text.notes.emplace_back("projection, and the input under its receptive field");
  } else {
    if (!is_made) panels.push_back({{input_picture(explanation)}, "input"});
    panels.push_back({{map_picture(explanation)}, is_made ? "" : explanation.method});
    if (input.rank() > 3)
      text.notes.push_back(fmt::format("slice {}", Scene(explanation, 0).slice));
  }
  const bool many = explanation.units.size() > 2;
  // Shrinking would average a projection's fine lines away.
  fit_panels(panels, input, many ? std::clamp<int64_t>(longest_side(panels), 150, 224) : 448);

  if (is_field) {
    const Region& field = explanation.units[0].field;
    for (Panel& panel : panels) {
      outline_region(panel.pictures[0], input, field, {255, 255, 255});
      outline_region(panel.pictures[0], input, explanation.effective_field, {60, 220, 255});
    }
    panels[0].caption = fmt::format("white: in theory, {}", fmt::join(field.size, " × "));
    panels[1].caption = fmt::format("blue: 95% of the squared gradient, {}",
                                    fmt::join(explanation.effective_field.size, " × "));
  }
  if (input.rank() > 2 && (is_field || is_cam(explanation) || explanation.method == "gradient")) {
    text.scale = {{"0", "high"},
                  is_cam(explanation) ? "evidence for the target" : "size of the gradient"};
  }
  return figure_of(draw_gallery(text, panels, heat_colours()));
}

Figure draw(const Inversion& inversion) {
  const Tensor& input = inversion.backdrop.pixels;
  std::vector<Panel> panels = {{{signal_picture(input, 0.5)}, "input"}};
  for (const Reconstruction& layer : inversion.layers) {
    panels.push_back({{signal_picture(layer.pixels, 0.5)},
                      layer.layer,
                      fmt::format("{:.1f} dB  ·  feature error {:.1f}%", layer.psnr,
                                  100 * layer.feature_error)});
  }
  fit_panels(panels, input, panels.size() > 3 ? 224 : 448);
  PageText text{"What the network keeps", {"the input, rebuilt from one layer's values alone"}};
  if (input.rank() > 3) text.notes.emplace_back("the middle slice");
  if (std::string guess = guess_in_words(inversion.backdrop); !guess.empty())
    text.notes.push_back(guess);
  return figure_of(draw_gallery(text, panels, heat_colours()));
}

}  // namespace cnnscope
