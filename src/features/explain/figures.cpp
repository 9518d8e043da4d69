// Explanations and inversions as figures.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "cnnscope/figure.h"
#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "features/explain/figures.h"
#include "features/explain/methods.h"
#include "model/backdrop.h"
#include "ops/movement.h"
#include "render/gallery.h"
#include "render/photo.h"
#include "render/raster.h"
#include "render/slices.h"

namespace cnnscope {
namespace {

constexpr int64_t kCurveHeight = 130;
constexpr int64_t kCurveWidth = 720;
/// A gradient's few largest values would leave the rest black.
constexpr double kOutliers = 0.005;

bool is_overlay(std::string_view method) { return method_named(method).is_overlay(); }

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
    const MapPlacement& placement = explanation.placement;
    if (is_overlay(explanation.method) && !placement.grid.empty()) {
      const Shape size(input.shape().begin(), input.shape().end() - 1);
      map = spread(map, placement, std::vector<Affine>(size.size()), size);
    }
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

Picture heat_over_input(const Scene& scene, double ignored, const HeatStyle& style) {
  const Palette colours = colour_map(style.cmap);
  const Tensor heat = slice_at(heat_of(scene.map, ignored), scene.depth);
  if (scene.input.rank() <= 2) {
    // The curves lie over the heat, so its opacity only says how far up the colour map it goes.
    const auto reach = static_cast<float>(std::sqrt(style.opacity));
    Tensor dimmed(heat.shape());
    std::ranges::transform(heat.values(), dimmed.data(),
                           [&](float value) { return reach * value; });
    return signal_picture(scene.input, scene.depth, heat_picture(dimmed, colours));
  }
  const Picture input = signal_picture(scene.input, scene.depth);
  return overlaid(input, heat, colours, {0, 0, input.width, input.height}, style.opacity);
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

std::string title_of(const std::string& method) { return std::string(method_named(method).title); }

std::string map_caption(const Explanation& explanation, size_t map) {
  if (explanation.method == "attention")
    return map == 0 ? "mean of the heads" : fmt::format("head {}", map - 1);
  if (explanation.method != "channels") return title_of(explanation.method);
  const Unit& unit = explanation.units[map];
  return fmt::format("channel {}  ·  loses {}", unit.channel, number_label(unit.activation));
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

/// Whether it is a map with a place in a picture.
bool lies_on_photo(const Explanation& explanation) {
  return is_overlay(explanation.method) && explanation.placement.grid.size() == 2;
}

constexpr Rgb kMarkColour = {90, 235, 255};

/// The picture, and then each map over it.
std::vector<Panel> overlay_panels(const Explanation& explanation) {
  const size_t count = explanation.maps.size();
  const Photo photo(explanation.backdrop, count > 1 ? 280 : 448, count > 1 ? 280 : 640);
  std::vector<Panel> panels = {{{copy_of(photo.rgb)}, "input"}};
  for (size_t i = 0; i < count; ++i) {
    panels.push_back({{photo.with_heat(heat_of(explanation.maps[i], 0), explanation.placement,
                                       explanation.style)},
                      map_caption(explanation, i)});
  }
  if (const std::optional<Detection>& mark = explanation.mark) {
    for (Panel& panel : panels) photo.mark(panel.pictures[0], *mark, kMarkColour);
    if (mark->score > 0) panels[0].labels[0].push_back(photo.caption(*mark, kMarkColour));
  }
  return panels;
}

/// Marks the target on panels that show the model's input.
void mark_on_input(const Explanation& explanation, std::vector<Panel>& panels) {
  Backdrop input = explanation.backdrop;
  input.picture = {};
  input.masks.clear();
  for (Panel& panel : panels) {
    Picture& picture = panel.pictures[0];
    const int64_t side = std::max(picture.height, picture.width);
    if (explanation.mark) Photo(input, side, side).mark(picture, *explanation.mark, kMarkColour);
  }
}

}  // namespace

void HeatStyle::check() const {
  colour_map(cmap);
  if (std::isnan(opacity) || opacity < 0 || opacity > 1)
    fail<UsageError>("{} takes a number from 0 to 1, not {}", option("opacity"), opacity);
}

Tensor heat_map(const Explanation& explanation) {
  const Backdrop& frame = explanation.backdrop;
  if (explanation.placement.grid.empty() || explanation.method == "maximize") {
    fail<UsageError>(
        "this map is not known to lie in the input, so there is no heat to lay over it");
  }
  return spread(heat_of(explanation.maps.at(0), is_overlay(explanation.method) ? 0 : kOutliers),
                explanation.placement, frame.to_picture, frame.size)
      .reshaped(frame.size);
}

Picture map_picture(const Explanation& explanation, size_t map) {
  const std::string& method = explanation.method;
  if (lies_on_photo(explanation)) {
    return Photo(explanation.backdrop, 1, INT64_MAX)
        .with_heat(heat_of(explanation.maps.at(map), 0), explanation.placement, explanation.style);
  }
  const Scene scene(explanation, map);
  if (is_overlay(method) && explanation.placement.grid.empty()) {
    const Picture alone = heat_picture(slice_at(heat_of(scene.map, 0), scene.depth),
                                       colour_map(explanation.style.cmap));
    const int64_t zoom = std::max<int64_t>(448 / std::max(alone.height, alone.width), 1);
    return pixel_picture(picture_values(alone, 3, std::max<int64_t>(zoom * alone.height, 24),
                                        zoom * alone.width, "nearest"));
  }
  if (is_overlay(method)) return heat_over_input(scene, 0, explanation.style);
  if (method == "field") return heat_over_input(scene, kOutliers / 5, explanation.style);
  if (method == "maximize" || scene.map.rank() <= 2) return signal_picture(scene.map, scene.depth);
  if (method != "gradient" && method != "integrated")
    return signed_picture(slice_at(scene.map, scene.depth));
  return heat_picture(heat_of(slice_at(scene.map, scene.depth), kOutliers),
                      colour_map(explanation.style.cmap));
}

Picture input_picture(const Explanation& explanation, size_t map) {
  const Scene scene(explanation, map);
  return signal_picture(scene.input, scene.depth);
}

Figure draw(const Explanation& explanation) {
  const Tensor& input = explanation.backdrop.pixels;
  const std::string guess = guess_in_words(explanation.backdrop);
  const bool overlays = is_overlay(explanation.method);
  const bool is_field = explanation.method == "field";
  const bool is_made = explanation.method == "maximize";
  const std::string& layer = explanation.module.empty() ? explanation.layer : explanation.module;
  const bool has_units = !explanation.units.empty() && !overlays;
  PageText text{title_of(explanation.method) + ": " + (has_units ? layer : explanation.headline)};
  if (has_units ||
      (!explanation.mark && !explanation.confidence && explanation.target != explanation.headline))
    text.notes.push_back(explanation.target);
  if (method_named(explanation.method).layer == Method::LayerUse::maps)
    text.notes.push_back("layer " + layer);
  if (explanation.score) text.notes.push_back(explanation.score->describe());
  if (!guess.empty()) text.notes.push_back(guess);
  if (explanation.all_zero) text.notes.emplace_back("the map is all zero");

  if (overlays) text.scale = {{"0", "high"}, std::string(method_named(explanation.method).heat)};
  if (lies_on_photo(explanation))
    return figure_of(
        draw_gallery(text, overlay_panels(explanation), colour_map(explanation.style.cmap)));
  const bool is_beside = overlays && explanation.placement.grid.empty();
  if (is_beside) text.notes.emplace_back("its positions are not the input's");

  std::vector<Panel> panels;
  std::vector<Panel> beside;
  if (has_units && !is_field) {
    panels = unit_panels(explanation);
    if (!is_made) text.notes.emplace_back("projection, and the input under its receptive field");
  } else {
    if (!is_made) panels.push_back({{input_picture(explanation)}, "input"});
    for (size_t i = 0; i < explanation.maps.size(); ++i) {
      Panel panel{{map_picture(explanation, i)}, is_made ? "" : map_caption(explanation, i)};
      // A map that is not the input's has a size of its own.
      (is_beside ? beside : panels).push_back(std::move(panel));
    }
    if (input.rank() > 3)
      text.notes.push_back(fmt::format("slice {}", Scene(explanation, 0).slice));
  }
  const bool many = explanation.units.size() > 2;
  // Shrinking would average a projection's fine lines away.

  fit_panels(panels, input, many ? std::clamp<int64_t>(longest_side(panels), 150, 224) : 448);
  panels.insert(panels.end(), beside.begin(), beside.end());
  if (input.rank() == 3 && !has_units && !is_made && !is_beside) mark_on_input(explanation, panels);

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
  if (input.rank() > 2 && (is_field || is_one_of(explanation.method, "gradient integrated")))
    text.scale = {{"0", "high"}, "size of the gradient"};
  return figure_of(draw_gallery(text, panels, colour_map(explanation.style.cmap)));
}

Picture small_picture(const Explanation& explanation, bool of_input, int64_t side) {
  if (explanation.backdrop.size.size() == 2 && (of_input || lies_on_photo(explanation))) {
    const Photo photo(explanation.backdrop, side, side);
    if (of_input) return photo.rgb;
    Picture picture = photo.with_heat(heat_of(explanation.maps.at(0), 0), explanation.placement,
                                      explanation.style);
    if (explanation.mark) photo.mark(picture, *explanation.mark, kMarkColour);
    return picture;
  }
  // A map of the input's own size goes where the input lies in the picture.
  const Picture picture = of_input ? input_picture(explanation) : map_picture(explanation);
  const Backdrop& backdrop = explanation.backdrop;
  if (backdrop.size.size() == 2 && explanation.units.empty() && !is_overlay(explanation.method)) {
    const Photo photo(backdrop, side, side);
    return pixel_picture(spread(picture_values(picture, 3, picture.height, picture.width),
                                explanation.placement, photo.from_input,
                                {photo.rgb.height, photo.rgb.width}));
  }
  return scaled_picture(picture, 1.0 * side / std::max(picture.height, picture.width));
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
  return figure_of(draw_gallery(text, panels, colour_map("gray")));
}

}  // namespace cnnscope
