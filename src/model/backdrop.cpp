#include "model/backdrop.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/shape.h"
#include "model/receptive_field.h"
#include "model/statistics.h"
#include "ops/resample.h"

namespace cnnscope {
namespace {

/// Adds the taps for a pixel that lies at cell number `at`, and is `width` cells wide.
void add_linear_taps(kernels::TapTable& table, double at, double width, int64_t cells) {
  const double inside = std::clamp(at, 0.0, cells - 1.0);
  const double fade = 1 - (at - inside) * (at - inside) / 4;
  const double radius = std::max(width, 1.0);
  const auto first = std::max<int64_t>(std::llround(std::floor(inside - radius)) + 1, 0);
  const auto end = std::min<int64_t>(std::llround(std::ceil(inside + radius)), cells);
  const auto weight = [&](int64_t i) { return 1 - std::abs(i - inside) / radius; };
  double total = 0;
  for (int64_t i = first; i < end; ++i) total += weight(i);
  for (int64_t i = first; i < end && fade > 0; ++i)
    table.add(i, static_cast<float>(fade * weight(i) / total));
}

}  // namespace

InputFeed as_picture_input(const JobState& job, const InputFeed& input) {
  InputFeed shown = input;
  if (input.is_picture) return shown;
  const auto [lowest, highest] = finite_range(job.inputs[input.number]);
  const float step = highest > lowest ? 255 / (highest - lowest) : 255;
  shown.preprocessing.mean.assign(input.layout.channels, -lowest * step);
  shown.preprocessing.std.assign(input.layout.channels, step);
  return shown;
}

std::vector<float> blank_values(const JobState& job, const InputFeed& input, int64_t item) {
  std::vector<float> values(input.layout.channels);
  if (!input.is_picture) return values;
  const Preprocessing& scaling = input.preprocessing;
  values = input.mean_colour(batch_item(input.to_pixels(job.inputs[input.number]), item));
  if (scaling.bgr) std::swap(values[0], values[2]);
  for (size_t c = 0; c < values.size(); ++c)
    values[c] = (values[c] - scaling.mean[c]) / scaling.std[c];
  return values;
}

Backdrop frame_of(const JobState& job, const InputFeed& input, int64_t item) {
  const Shape& extents = input.layout.extents;
  Backdrop backdrop{.preprocessing = input.preprocessing, .size = extents};
  if (input.is_picture) {
    const std::vector<Shape>& sizes = job.picture_sizes.at(input.number);
    backdrop.size = sizes[std::min<size_t>(item, sizes.size() - 1)];
  }
  backdrop.to_picture = input.to_picture(backdrop.size);
  return backdrop;
}

Backdrop backdrop_of(const JobState& job, const InputFeed& input, int64_t item, bool with_pixels) {
  Backdrop backdrop = frame_of(job, input, item);
  if (input.is_picture && item == 0) backdrop.picture = job.pictures.at(input.number);
  if (backdrop.picture.samples && !input.masks.empty()) {
    backdrop.masks = input.masks;
    backdrop.mask_colour = job.mask_colour;
  }
  const Tensor& values = job.inputs[input.number];
  if ((with_pixels || !backdrop.picture.samples) && values.size() > 0) {
    backdrop.pixels = batch_item(as_picture_input(job, input).to_pixels(values),
                                 std::min(item, input.layout.batch - 1));
  }
  return backdrop;
}

MapPlacement placement_of(const Feed& feed, const InputFeed& input, const View& view) {
  const Layout layout = feed.layout(view, input);
  if (!layout.is_placed()) return {};
  const Box whole = whole_box((*feed.graph)[view.value].shape);
  return {layout.grid, layout.to_input, FieldTracer(feed, input.number).behind(view.value, whole)};
}

MapPlacement output_placement(const Feed& feed, const InputFeed& input, const View& view) {
  const Layout layout = feed.layout(view, input);
  MapPlacement placement{layout.grid, layout.to_input};
  for (size_t axis = 0; axis < placement.grid.size(); ++axis) {
    const int64_t pixels = input.layout.extents[axis];
    const int64_t cells = placement.grid[axis];
    Affine& to_input = placement.to_input[axis];
    const int64_t stride = std::max<int64_t>(std::llround(1.0 * pixels / cells), 1);
    if ((cells == pixels / stride || cells == ceil_div(pixels, stride)) &&
        std::abs(to_input.scale / stride - 1) < 0.3) {
      to_input = {1.0 * pixels / cells};
    }
    const int64_t first = std::max<int64_t>(std::llround(to_input(0)), 0);
    placement.seen.first.push_back(first);
    placement.seen.size.push_back(std::min<int64_t>(std::llround(to_input(cells)), pixels) - first);
  }
  return placement;
}

MapPlacement over_whole_input(const Shape& grid, const Shape& size) {
  MapPlacement placement{grid, {}, {Shape(size.size(), 0), size}};
  for (size_t axis = 0; axis < size.size(); ++axis)
    placement.to_input.push_back({1.0 * size[axis] / grid[axis]});
  return placement;
}

std::vector<Affine> chained(std::span<const Affine> first, std::span<const Affine> next) {
  std::vector<Affine> both(first.size());
  std::ranges::transform(first, next, both.begin(), &Affine::then);
  return both;
}

Region region_in(const Region& region, std::span<const Affine> from_input, const Shape& size) {
  Region pixels;
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const auto edge = [&](int64_t place) {
      return std::clamp<int64_t>(std::llround(from_input[axis](place)), 0, size[axis]);
    };
    pixels.first.push_back(edge(region.first[axis]));
    pixels.size.push_back(edge(region.first[axis] + region.size[axis]) - pixels.first.back());
  }
  return pixels;
}

Region region_holding(const Tensor& map, double share) {
  const Shape strides = strides_of(map.shape());
  Region region;
  for (int axis = 0; axis + 1 < map.rank(); ++axis) {
    const int64_t extent = map.shape()[axis];
    // before[i] is the sum over the positions before i.
    std::vector<double> before(extent + 1);
    for (int64_t i = 0, at = 0; i < map.size(); i += strides[axis]) {
      double energy = 0;
      for (const double value : map.values().subspan(i, strides[axis]))
        energy += std::isfinite(value) ? value * value : 0;
      before[++at] += energy;
      if (at == extent) at = 0;
    }
    std::partial_sum(before.begin(), before.end(), before.begin());
    region.first.push_back(0);
    region.size.push_back(extent);
    for (auto first = before.begin(); first != before.end(); ++first) {
      const auto end = std::lower_bound(first, before.end(), *first + share * before.back());
      if (end == before.end() || end - first >= region.size.back()) continue;
      region.first.back() = first - before.begin();
      region.size.back() = end - first;
    }
  }
  return region;
}

Tensor spread(const Tensor& map, const MapPlacement& placement, std::span<const Affine> from_input,
              const Shape& size, Blend blend) {
  const Region seen = region_in(placement.seen, from_input, size);
  std::vector<AxisMap> maps;
  for (int axis = 0; axis < rank_of(size); ++axis) {
    const int64_t cells = placement.grid[axis];
    const Affine to_cells = placement.to_input[axis].then(from_input[axis]).inverse();
    kernels::TapTable& table = maps.emplace_back(AxisMap{axis, cells}).table;
    for (int64_t pixel = 0; pixel < size[axis]; ++pixel) {
      const double at = to_cells(pixel + 0.5) - 0.5;
      if (pixel >= seen.first[axis] && pixel < seen.first[axis] + seen.size[axis]) {
        blend == Blend::linear ? add_linear_taps(table, at, to_cells.scale, cells)
                               : table.add(std::clamp<int64_t>(std::llround(at), 0, cells - 1), 1);
      }
      table.finish_output();
    }
  }
  Shape shape = placement.grid;
  shape.push_back(map.shape().back());
  return evaluate(prim::Resample(std::move(maps)), std::array{map.reshaped(shape)});
}

}  // namespace cnnscope
