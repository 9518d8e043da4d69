// A layer as one colour picture of its first three principal components.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "features/maps/figures.h"
#include "ops/convolution.h"
#include "render/raster.h"

namespace cnnscope {
namespace {

/// More directions are followed than are drawn, which is what makes a few rounds enough.
constexpr int64_t kFollowed = 16;
constexpr int kRounds = 8;
constexpr int kSmallRounds = 400;

Tensor product(const Tensor& a, const Tensor& b) {
  return evaluate(prim::MatMul(), std::array{a, b});
}
Tensor turned(const Tensor& matrix) { return transposed(matrix, {1, 0}); }

/// Gram-Schmidt on the rows. One with nothing of its own left becomes zero.
Tensor orthonormal(Tensor rows) {
  const int64_t size = rows.shape()[1];
  const auto dot = [&](const float* a, const float* b) {
    return std::inner_product(a, a + size, b, 0.0);
  };
  for (float* row = rows.data(); row < rows.data() + rows.size(); row += size) {
    const double before = dot(row, row);
    for (const float* earlier = rows.data(); earlier < row; earlier += size) {
      const auto shared = static_cast<float>(dot(row, earlier));
      for (int64_t i = 0; i < size; ++i) row[i] -= shared * earlier[i];
    }
    const double after = dot(row, row);
    const auto scale = static_cast<float>(after > 1e-11 * before ? 1 / std::sqrt(after) : 0);
    for (int64_t i = 0; i < size; ++i) row[i] *= scale;
  }
  return rows;
}

/// Rows that `apply`, a symmetric matrix, stretches most.
template <class Apply>
Tensor leading_directions(int64_t count, int64_t size, int rounds, const Apply& apply) {
  Tensor rows({count, size});
  std::minstd_rand random(1);
  for (float& value : rows.values()) value = static_cast<float>(random() % 2001) - 1000;
  rows = orthonormal(rows);
  for (int round = 0; round < rounds; ++round) rows = orthonormal(apply(rows));
  return rows;
}

/// (3, positions), and the share of the variance that they hold.
std::pair<Tensor, double> components(const SheetContent& content) {
  const int64_t channels = content.values.shape()[2];
  const int64_t positions = content.values.size() / channels;
  const LayerStatistics& statistics = content.statistics;
  const double range = std::max(1.0 * statistics.highest - statistics.lowest, 1e-30);
  Tensor centred({positions, channels});
  double total = 0;
  for (int64_t i = 0; i < centred.size(); i += channels) {
    for (int64_t c = 0; c < channels; ++c) {
      const ChannelStatistics& channel = statistics.channels[c];
      const double value = (content.values.data()[i + c] - channel.mean) / range;
      const bool counts = std::isfinite(value) && channel.kind == ChannelStatistics::Kind::varying;
      centred.data()[i + c] = counts ? static_cast<float>(value) : 0;
      total += counts ? value * value : 0;
    }
  }
  const auto scores = [&](const Tensor& rows) { return turned(product(centred, turned(rows))); };
  const int64_t followed = std::min(kFollowed, channels);
  const Tensor rough =
      scores(leading_directions(followed, channels, kRounds, [&](const Tensor& rows) {
        return product(scores(rows), centred);
      }));
  const Tensor small = product(rough, turned(rough));
  const Tensor best =
      product(leading_directions(3, followed, kSmallRounds,
                                 [&](const Tensor& rows) { return product(rows, small); }),
              rough);
  const double held = std::inner_product(best.data(), best.data() + best.size(), best.data(), 0.0);
  return {best, total > 0 ? held / total : 0};
}

}  // namespace

Canvas draw_components(const SheetContent& content, bool bare) {
  const Shape& maps = content.values.shape();
  const int64_t positions = maps[0] * maps[1];
  const auto [found, share] = components(content);
  Tensor pixels({maps[0], maps[1], 3});
  for (int64_t c = 0; c < 3; ++c) {
    const std::span<const float> own = found.values().subspan(c * positions, positions);
    double squares = 0;
    double cubes = 0;
    for (const double value : own) {
      squares += value * value;
      cubes += value * value * value;
    }
    // As on a standard sheet, the colour spans two deviations each way. What stands out is bright.
    const double gain = squares > 0 ? std::copysign(64, cubes) / std::sqrt(squares / positions) : 0;
    for (int64_t i = 0; i < positions; ++i)
      pixels.data()[3 * i + c] = static_cast<float>(128 + gain * own[i]);
  }
  Picture picture = pixel_picture(pixels);
  if (bare) {
    Canvas canvas(maps[0], maps[1], content.colours, 0);
    canvas.picture(0, 0, picture);
    return canvas;
  }
  const int64_t zoom = std::max<int64_t>(560 / std::max(maps[0], maps[1]), 1);
  if (maps[0] == 1)
    picture = pixel_picture(
        picture_values(picture, 3, std::max<int64_t>(48 / zoom, 1), maps[1], "nearest"));
  PageText text = content.text;
  text.has_nan = text.has_infinity = false;
  text.notes.push_back(fmt::format("3 components hold {:.0f}% of the variance", 100 * share));
  Page page(text, content.colours, picture.height * zoom, picture.width * zoom);
  page.canvas.picture(page.left, page.top, picture, zoom);
  return std::move(page.canvas);
}

}  // namespace cnnscope
