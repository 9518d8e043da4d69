#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cnnscope/array_file.h"
#include "cnnscope/sheet.h"
#include "cnnscope/single_layer.h"
#include "core/error.h"
#include "core/shape.h"
#include "render/raster.h"

namespace cnnscope {
namespace {

std::string cell_text(float value) {
  // Adding zero turns -0 into 0.
  if (value == std::trunc(value) && std::abs(value) < 1e9F)
    return fmt::format("{:.0f}", value + 0.F);
  return fmt::format("{:.4g}", value);
}

/// Writes (1, height, width, 1 or 3) values as pixels.
std::string save_as_picture(const Tensor& values, const std::filesystem::path& path) {
  float low = 0;
  float high = 255;
  const auto [least, most] = std::ranges::minmax(values.values());
  const bool stretched = least < -0.5F || most >= 255.5F;
  if (stretched) {
    low = std::min(least, 0.F);
    high = most > low ? most : low + 1;
  }
  Tensor pixels(Shape(values.shape().begin() + 1, values.shape().end()));
  const double gain = 255.0 / (static_cast<double>(high) - low);
  std::ranges::transform(values.values(), pixels.data(),
                         [&](float value) { return static_cast<float>((value - low) * gain); });
  Figure(pixel_picture(pixels)).save(path);
  if (!stretched) return {};
  return fmt::format("values leave 0 to 255, so black is {:.4g} and white is {:.4g}", low, high);
}

}  // namespace

std::vector<std::string> SingleLayerRun::matrices() const {
  constexpr int64_t kMostValues = 2048;
  constexpr int64_t kMostColumns = 32;
  const Tensor values = output.values();
  if (values.size() > kMostValues) return {};
  const Shape& shape = values.shape();
  // A matrix spans the last two spatial axes, or with fewer of those, the last two of all.
  Axes others = identity_order(values.rank());
  const bool spatial = values.rank() >= 4;
  if (spatial) std::erase(others, output.channel_axis);
  const auto take_axis = [&] {
    if (others.empty()) return -1;
    const int axis = others.back();
    others.pop_back();
    return axis;
  };
  const int across = take_axis();
  const int down = take_axis();
  if (across >= 0 && shape[across] > kMostColumns) return {};

  std::vector<std::string> cells;
  size_t width = 0;
  for (const float value : values.values()) {
    width = std::max(width, cells.emplace_back(cell_text(value)).size());
  }
  const Shape strides = strides_of(shape);
  const auto extent = [&](int axis) { return axis < 0 ? 1 : shape[axis]; };
  const auto stride = [&](int axis) { return axis < 0 ? 0 : strides[axis]; };
  const bool several = extent(down) * extent(across) < values.size();
  std::vector<std::string> lines;
  for (int64_t first = 0; first < values.size(); ++first) {
    std::string label;
    bool is_corner = true;
    for (int axis = 0; axis < values.rank(); ++axis) {
      const int64_t at = first / strides[axis] % shape[axis];
      const bool spanned = axis == down || axis == across;
      is_corner = is_corner && (!spanned || at == 0);
      label += (axis > 0 ? ", " : "") + (spanned ? ":" : std::to_string(at));
    }
    if (!is_corner) continue;
    lines.emplace_back();
    if (several) lines.push_back("[" + label + "]");
    for (int64_t row = 0; row < extent(down); ++row) {
      std::string& line = lines.emplace_back();
      for (int64_t column = 0; column < extent(across); ++column) {
        const std::string& cell = cells[first + row * stride(down) + column * stride(across)];
        line += fmt::format("{:>{}}", cell, width + (column > 0 ? 1 : 0));
      }
    }
  }
  return lines;
}

std::string SingleLayerRun::save(const std::filesystem::path& path) const {
  if (path.extension() == ".npy") {
    write_npy(path, output.values());
    return {};
  }
  if (path.extension() != ".png") {
    fail<UsageError>("{}: end the name with .png for a picture, or .npy for the numbers",
                     path.string());
  }
  const Tensor values = output.channels_last();
  const Shape& shape = values.shape();
  if (from_picture && shape.size() == 4 && shape[0] == 1 && (shape[3] == 1 || shape[3] == 3) &&
      std::ranges::all_of(values.values(), [](float value) { return std::isfinite(value); })) {
    return save_as_picture(values, path);
  }
  const int64_t batch = shape.size() > 1 ? shape[0] : 1;
  Sheet(output, {.normalize = "layer", .batch = batch}).save(path);
  return batch > 1 ? fmt::format("the sheet shows the first of a batch of {}", batch) : "";
}

}  // namespace cnnscope
