// One pair's values, and their difference.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/shape.h"
#include "features/diff/figure.h"
#include "model/layout.h"
#include "model/statistics.h"
#include "render/raster.h"

namespace cnnscope {
namespace {

constexpr int64_t kDiffTile = 144;
constexpr int64_t kDiffGap = 10;
constexpr int64_t kDiffChannels = 6;
constexpr int64_t kBarRowHeight = 110;

/// Values as (height, width, channels). Of a batch or a volume, the plane that differs most.
std::pair<Tensor, Tensor> planes_to_draw(const Tensor& a, const Tensor& b) {
  const auto plane_shape = [](const Tensor& values) {
    Shape shape = values.shape();
    if (shape.size() == 2 || (shape.size() == 3 && shape[0] == 1))
      shape.insert(shape.begin() + 1, 1);
    shape.insert(shape.begin(), 3, 1);
    return Shape(shape.end() - 3, shape.end());
  };
  const int64_t size = element_count(plane_shape(a));
  int64_t chosen = 0;
  double most = 0;
  for (int64_t plane = 0; a.shape() == b.shape() && plane < a.size() / size; ++plane) {
    double apart = 0;
    for (int64_t i = plane * size; i < (plane + 1) * size; ++i)
      apart += std::abs(a.data()[i] - b.data()[i]);
    if (!(apart <= most)) chosen = plane;
    most = std::isnan(apart) ? INFINITY : std::max(most, apart);
  }
  const auto plane_of = [&](const Tensor& values) {
    const Shape shape = plane_shape(values);
    return Tensor(shape, values.values().subspan(chosen * size, element_count(shape)));
  };
  return {plane_of(a), plane_of(b)};
}

Tensor channel_map(const Tensor& maps, int64_t channel) {
  return part_of(maps, {Interval::all(), Interval::all(), {channel, channel}});
}

/// The channels that differ most, or where there is no telling the first.
std::vector<int64_t> worst_channels(const Tensor& a, const Tensor& b, const Tensor& apart) {
  std::vector<double> squares(std::min(a.shape()[2], b.shape()[2]));
  for (int64_t i = 0; i < apart.size(); ++i) {
    squares[i % squares.size()] +=
        std::isnan(apart.data()[i]) ? INFINITY : std::pow(apart.data()[i], 2);
  }
  return strongest_first(std::ssize(squares), kDiffChannels, [&](int64_t c) { return squares[c]; });
}

Picture coloured_map(const Tensor& map, std::pair<float, float> range, std::string_view colours,
                     double zoom) {
  const auto [lowest, highest] = range;
  Tensor shares(map.shape());
  for (int64_t i = 0; i < map.size(); ++i) {
    shares.data()[i] = highest > lowest ? (map.data()[i] - lowest) / (highest - lowest) : 0;
  }
  Picture picture = heat_picture(shares, colour_map(colours));
  for (int64_t i = 0; i < map.size(); ++i) {
    if (std::isfinite(map.data()[i])) continue;
    set_pixel(picture, i / picture.width, i % picture.width, nan_colour());
  }
  return scaled_picture(picture, zoom);
}

/// Where there are more values than pixels, a bar spans the extremes of several.
void draw_value_row(Canvas& canvas, int64_t left, int64_t top, const Tensor& values,
                    std::pair<float, float> range, uint8_t colour) {
  const float lowest = std::min(range.first, 0.F);
  const float highest = std::max(range.second, 0.F);
  const double span = highest > lowest ? static_cast<double>(highest) - lowest : 1;
  const auto y = [&](double value) {
    return top + std::llround((highest - value) / span * (kBarRowHeight - 1));
  };
  const int64_t bars = std::min(values.size(), kDiffWidth);
  const int64_t width = std::max<int64_t>(kDiffWidth / bars * 4 / 5, 1);
  canvas.fill({left, top, kDiffWidth, kBarRowHeight}, ink::kPaper + 1);
  for (int64_t bar = 0; bar < bars; ++bar) {
    float least = 0;
    float most = 0;
    bool finite = true;
    for (int64_t i = bar * values.size() / bars; i < (bar + 1) * values.size() / bars; ++i) {
      finite = finite && std::isfinite(values.data()[i]);
      least = finite ? std::min(least, values.data()[i]) : lowest;
      most = finite ? std::max(most, values.data()[i]) : highest;
    }
    const int64_t x = left + (2 * bar + 1) * kDiffWidth / (2 * bars) - width / 2;
    canvas.fill({x, y(most), width, y(least) - y(most) + 1}, finite ? colour : ink::kNaN);
  }
  canvas.fill({left, y(0), kDiffWidth, 1}, ink::kMuted);
  const int64_t margin = left + kDiffWidth + 8;
  canvas.text(margin, top + 10, {number_label(highest, 2), Font::label}, ink::kMuted);
  canvas.text(margin, top + kBarRowHeight, {number_label(lowest, 2), Font::label}, ink::kMuted);
}

}  // namespace

PairRows::PairRows(const Diff& diff) {
  std::tie(a_, b_) = planes_to_draw(diff.drawn_a, diff.drawn_b);
  if (diff.pairs[diff.drawn].discrepancy.comparable) {
    apart_ = elementwise(BinaryOp::subtract, b_, a_);
    peak_ = robust_peak(apart_.values(), 0.001);
  }
  const int64_t height = std::max(a_.shape()[0], b_.shape()[0]);
  has_maps_ = a_.shape()[0] > 1 && b_.shape()[0] > 1;
  zoom_ = 1.0 * kDiffTile / std::max({height, a_.shape()[1], b_.shape()[1]});
  row_height_ = has_maps_ ? std::max<int64_t>(std::llround(zoom_ * height), 16) : kBarRowHeight;
}

int64_t PairRows::row_top(int64_t top, int row) const {
  return top + kDiffLine + row * (row_height_ + kDiffGap);
}

std::optional<ScaleLabels> PairRows::scale() const {
  if (!has_maps_ || !apart_) return {};
  return ScaleLabels{{number_label(-peak_, 2), "0", number_label(peak_, 2)},
                     "B − A, in the channels that differ most"};
}

void PairRows::draw(Canvas& canvas, int64_t left, int64_t top) const {
  constexpr const char* kRows[] = {"A", "B", "B − A"};
  for (int row = 0; row < (apart_ ? 3 : 2); ++row) {
    canvas.text(left - 10, row_top(top, row) + row_height_ / 2 + 6, {kRows[row], Font::body},
                ink::kStrong, Align::right);
  }
  if (has_maps_) return draw_maps(canvas, left, top);
  canvas.text(left, top + kDiffLine - 7, {"every value, in order", Font::label}, ink::kMuted);
  draw_value_row(canvas, left, row_top(top, 0), a_, finite_range(a_, b_), kAgreeingInk);
  draw_value_row(canvas, left, row_top(top, 1), b_, finite_range(a_, b_), kAgreeingInk);
  if (!apart_) return;
  draw_value_row(canvas, left, row_top(top, 2), apart_, finite_range(apart_), kDifferingInk);
}

void PairRows::draw_maps(Canvas& canvas, int64_t left, int64_t top) const {
  const auto put = [&](int row, const Tensor& map, std::pair<float, float> range,
                       const char* colours) {
    canvas.picture(left, row_top(top, row), coloured_map(map, range, colours, zoom_));
  };
  const auto put_both = [&](const std::string& caption, const Tensor& x, const Tensor& y) {
    canvas.text(left, top + kDiffLine - 7, {caption, Font::label}, ink::kMuted);
    put(0, x, finite_range(x, y), "viridis");
    put(1, y, finite_range(x, y), "viridis");
  };
  put_both("norm of all channels", channel_norms(a_), channel_norms(b_));
  if (apart_) {
    const Tensor norms = channel_norms(apart_);
    put(2, norms, {0, robust_peak(norms.values(), 0)}, "magma");
  }
  left += kDiffWidth - kDiffChannels * (kDiffTile + kDiffGap) + kDiffGap;
  for (const int64_t channel : worst_channels(a_, b_, apart_)) {
    put_both(fmt::format("channel {}", channel), channel_map(a_, channel),
             channel_map(b_, channel));
    if (apart_) put(2, channel_map(apart_, channel), {-peak_, peak_}, "coolwarm");
    left += kDiffTile + kDiffGap;
  }
}

}  // namespace cnnscope
