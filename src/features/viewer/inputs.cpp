#include "features/viewer/inputs.h"

#include <algorithm>
#include <cmath>

#include "cnnscope/figure.h"
#include "render/raster.h"
#include "render/slices.h"

namespace cnnscope {
namespace {

constexpr int64_t kPictureSide = 560;
constexpr int64_t kOverlaySide = 320;
constexpr int64_t kMostCurves = 6;
constexpr int64_t kCurveRuns = 512;

bool is_signal(const Tensor& values) { return values.rank() <= 2; }

/// `values` are (positions, channels), or a vector, which is one curve. Where there are too many to
/// draw, a run of positions gives its lowest and its highest, so that no spike is lost.
nlohmann::json add_curves(Packet& packet, const Tensor& values, const Region& part = {}) {
  const int64_t channels = values.rank() == 2 ? values.shape()[1] : 1;
  const int64_t first = part.first.empty() ? 0 : part.first[0];
  const int64_t length = part.size.empty() ? values.size() / channels : part.size[0];
  const int64_t runs = length > 2 * kCurveRuns ? kCurveRuns : length;
  const int64_t curves = std::min(channels, kMostCurves);
  std::vector<float> points;
  for (int64_t channel = 0; channel < curves; ++channel) {
    for (int64_t run = 0; run < runs; ++run) {
      float lowest = NAN;
      float highest = NAN;
      for (int64_t i = length * run / runs; i < length * (run + 1) / runs; ++i) {
        const float value = values.data()[(first + i) * channels + channel];
        lowest = std::fmin(lowest, value);
        highest = std::fmax(highest, value);
      }
      points.push_back(lowest);
      if (runs < length) points.push_back(highest);
    }
  }
  return {{"curves", curves}, {"points", packet.add(points)}};
}

}  // namespace

Picture shown_picture(const Picture& original, const InputFeed& input,
                      std::span<const float> mask_colour) {
  const Fit& fit = input.preprocessing.fit;
  const int64_t side = std::ranges::max(fit.size);
  const int64_t shown = std::min(kPictureSide, std::max({side, original.height, original.width}));
  Placement placement = fit.place(original.height, original.width);
  for (Shape* extents : {&placement.size, &placement.scaled, &placement.first}) {
    for (int64_t& extent : *extents) extent = ceil_div(extent * shown, side);
  }
  const int64_t channels = input.layout.channels < 3 ? 1 : 3;
  Tensor pixels = picture_values(original, channels, placement, "bilinear", fit.fill);
  if (input.masks.empty()) return pixel_picture(pixels);

  // A mask covers whole pixels of the input, which may be larger than those that are shown.
  Tensor painted = Tensor::filled({fit.size[0], fit.size[1], input.layout.channels}, NAN);
  input.paint_masks(painted, {original.height, original.width}, mask_colour);
  const Shape& size = placement.size;
  for (int64_t i = 0; i < size[0] * size[1]; ++i) {
    const int64_t y = i / size[1] * fit.size[0] / size[0];
    const int64_t x = i % size[1] * fit.size[1] / size[1];
    const float* paint = painted.data() + (y * fit.size[1] + x) * input.layout.channels;
    if (!std::isnan(*paint)) std::copy_n(paint, channels, pixels.data() + i * channels);
  }
  return pixel_picture(pixels);
}

Tensor over_input(const Tensor& map, const MapPlacement& placement, const Shape& size,
                  Blend blend) {
  Shape shown;
  std::vector<Affine> from_input;
  for (const int64_t extent : size) {
    shown.push_back(std::min(extent, kOverlaySide));
    from_input.push_back({1.0 * shown.back() / extent});
  }
  return Slices(spread(map, placement, from_input, shown, blend)).middle();
}

nlohmann::json add_input(Packet& packet, const Backdrop& backdrop, int64_t slice) {
  if (is_signal(backdrop.pixels)) return add_curves(packet, backdrop.pixels);
  return packet.add(backdrop.picture.samples ? backdrop.picture
                                             : pixel_picture(Slices(backdrop.pixels)[slice]));
}

nlohmann::json add_projection(Packet& packet, const Explanation& explanation) {
  const Tensor& input = explanation.backdrop.pixels;
  const Region& field = explanation.units.at(0).field;
  if (is_signal(input)) {
    return {{"projection", add_curves(packet, explanation.maps.at(0), field)},
            {"patch", add_curves(packet, input, field)}};
  }
  return {{"projection", packet.add(map_picture(explanation))},
          {"patch", packet.add(input_picture(explanation))}};
}

}  // namespace cnnscope
