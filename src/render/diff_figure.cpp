// The error against depth, over one pair's maps and their difference.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cnnscope/diff.h"
#include "core/shape.h"
#include "render/diff_text.h"
#include "render/page.h"
#include "render/raster.h"

namespace cnnscope {
namespace {

constexpr int64_t kDiffGutter = 56;
constexpr int64_t kDiffTile = 144;
constexpr int64_t kDiffGap = 10;
constexpr int64_t kDiffChannels = 6;
constexpr int64_t kDiffWidth = (kDiffChannels + 1) * (kDiffTile + kDiffGap) + 14;
constexpr int64_t kDiffLine = 24;

constexpr int kLowestDecade = -8;
constexpr int64_t kDecadeHeight = 26;
/// Errors reach 2, and what has no error goes a little higher.
constexpr double kHighestDecade = 0.5;
constexpr auto kDepthHeight =
    static_cast<int64_t>((kHighestDecade - kLowestDecade) * kDecadeHeight);
constexpr uint8_t kAgreeingInk = ink::kLevels * 2 / 10;
constexpr uint8_t kDifferingInk = ink::kLevels * 8 / 10;
constexpr uint8_t kFirstInk = ink::kLevels - 1;

int64_t height_of_error(double error) {
  const double decade = std::clamp(std::log10(error), 1.0 * kLowestDecade, kHighestDecade);
  return std::llround((decade - kLowestDecade) * kDecadeHeight);
}

/// A bar for each pair, on a logarithmic scale, under two lines for labels.
void draw_depth_chart(Canvas& canvas, int64_t left, int64_t top, const Diff& diff) {
  const int64_t bottom = top + 2 * kDiffLine + kDepthHeight;
  const int64_t count = std::ssize(diff.pairs);
  for (int decade = kLowestDecade; decade <= 0; ++decade) {
    const int64_t y = bottom - height_of_error(std::pow(10, decade));
    canvas.fill({left, y, kDiffWidth, 1}, decade == kLowestDecade ? ink::kMuted : ink::kFaint);
    canvas.text(left - 8, y + 5, {decade == 0 ? "1" : fmt::format("1e−{}", -decade), Font::label},
                ink::kMuted, Align::right);
  }
  const auto draw_pair = [&](int64_t i, uint8_t colour) {
    const int64_t pitch = (i + 1) * kDiffWidth / count - i * kDiffWidth / count;
    const int64_t width = std::clamp<int64_t>(kDiffWidth / count * 4 / 5, 1, 48);
    const int64_t height = std::max<int64_t>(height_of_error(diff.pairs[i].discrepancy.error), 2);
    canvas.fill(
        {left + i * kDiffWidth / count + (pitch - width) / 2, bottom - height, width, height},
        colour);
  };
  for (int64_t i = 0; i < count; ++i) {
    const LayerPair& pair = diff.pairs[i];
    const bool has_error = std::isfinite(pair.discrepancy.error);
    draw_pair(i, pair.agrees ? kAgreeingInk : has_error ? kDifferingInk : ink::kPaper + 6);
  }
  const int64_t limit = bottom - height_of_error(diff.tolerance);
  for (int64_t x = 0; x + 5 < kDiffWidth; x += 9)
    canvas.fill({left + x, limit, 5, 1}, ink::kStrong);
  canvas.text(left + kDiffWidth + 8, limit + 5, {"tolerance", Font::label});

  const auto point_at = [&](size_t place, int64_t line, std::string_view what) {
    const LayerPair& pair = diff.pairs[place];
    const int64_t x = left + (2 * static_cast<int64_t>(place) + 1) * kDiffWidth / (2 * count);
    const int64_t y = top + line * kDiffLine + 4;
    canvas.fill({x, y, 1, bottom - height_of_error(pair.discrepancy.error) - y}, ink::kMuted);
    return std::pair(
        x, TextLine(fmt::format("{}: {}", what, pair.a.name), Font::label, kDiffWidth / 2));
  };
  const auto label = [&](const std::pair<int64_t, TextLine>& mark, int64_t line) {
    const bool fits = mark.first + 6 + mark.second.width < left + kDiffWidth;
    const int64_t x = fits ? mark.first + 6 : mark.first - 6 - mark.second.width;
    canvas.fill({x, top + line * kDiffLine + 2, mark.second.width, 18}, ink::kPaper);
    canvas.text(x, top + line * kDiffLine + 15, mark.second);
  };
  if (diff.first_difference) {
    draw_pair(static_cast<int64_t>(*diff.first_difference), kFirstInk);
    label(point_at(*diff.first_difference, 0, "first difference"), 0);
  }
  if (diff.largest_jump && diff.largest_jump != diff.first_difference) {
    label(point_at(*diff.largest_jump, 1, "largest jump"), 1);
  }
  const bool all_measured = std::ranges::all_of(
      diff.pairs, [](const LayerPair& pair) { return std::isfinite(pair.discrepancy.error); });
  draw_position_axis(canvas, left, bottom + 1, kDiffWidth, count,
                     fmt::format("error of each pair, from input to output{}",
                                 all_measured ? "" : " (grey: other shapes, NaN or infinity)"));
}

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
  Tensor map({maps.shape()[0], maps.shape()[1], 1});
  for (int64_t i = 0; i < map.size(); ++i)
    map.data()[i] = maps.data()[i * maps.shape()[2] + channel];
  return map;
}

/// The channels that differ most, or where there is no telling the first.
std::vector<int64_t> worst_channels(const Tensor& a, const Tensor& b, const Tensor& apart) {
  std::vector<double> squares(std::min(a.shape()[2], b.shape()[2]));
  for (int64_t i = 0; i < apart.size(); ++i) {
    squares[i % squares.size()] +=
        std::isnan(apart.data()[i]) ? INFINITY : std::pow(apart.data()[i], 2);
  }
  std::vector<int64_t> channels(squares.size());
  std::iota(channels.begin(), channels.end(), 0);
  std::ranges::stable_sort(channels, std::greater(), [&](int64_t c) { return squares[c]; });
  channels.resize(std::min<size_t>(channels.size(), kDiffChannels));
  return channels;
}

/// The least and the greatest finite value of both.
std::pair<float, float> joint_range(const Tensor& a, const Tensor& b) {
  float lowest = INFINITY;
  float highest = -INFINITY;
  for (const Tensor* values : {&a, &b}) {
    for (const float value : values->values()) {
      if (!std::isfinite(value)) continue;
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
  }
  return lowest < highest ? std::pair(lowest, highest) : std::pair(0.F, 0.F);
}

/// The rows for A, B and their difference.
class PairRows {
 public:
  explicit PairRows(const Diff& diff) {
    std::tie(a_, b_) = planes_to_draw(diff.drawn_a, diff.drawn_b);
    if (diff.pairs[diff.drawn].discrepancy.comparable) {
      apart_ = Tensor(a_.shape());
      std::ranges::transform(b_.values(), a_.values(), apart_.data(), std::minus());
      peak = robust_peak(apart_.values(), 0.001);
    }
    has_maps = a_.shape()[0] > 1 && b_.shape()[0] > 1;
    zoom_ =
        1.0 * kDiffTile / std::max({a_.shape()[0], a_.shape()[1], b_.shape()[0], b_.shape()[1]});
    row_height_ = has_maps ? std::max<int64_t>(
                                 std::llround(zoom_ * std::max(a_.shape()[0], b_.shape()[0])), 16)
                           : 110;
  }

  int64_t height() const {
    return kDiffLine + (apart_ ? 3 : 2) * (row_height_ + kDiffGap) - kDiffGap;
  }
  bool has_difference() const { return static_cast<bool>(apart_); }

  void draw(Canvas& canvas, int64_t left, int64_t top) const {
    constexpr const char* kRows[] = {"A", "B", "B − A"};
    for (int row = 0; row < (apart_ ? 3 : 2); ++row) {
      canvas.text(left - 10, row_top(top, row) + row_height_ / 2 + 6, {kRows[row], Font::body},
                  ink::kStrong, Align::right);
    }
    if (has_maps) return draw_maps(canvas, left, top);
    canvas.text(left, top + kDiffLine - 7,
                {"every value in order; A and B on one scale", Font::label}, ink::kMuted);
    const auto [lowest, highest] = joint_range(a_, b_);
    draw_values(canvas, left, row_top(top, 0), a_, lowest, highest, kAgreeingInk);
    draw_values(canvas, left, row_top(top, 1), b_, lowest, highest, kAgreeingInk);
    if (!apart_) return;
    const auto [least, most] = joint_range(apart_, Tensor::filled({}, 0));
    draw_values(canvas, left, row_top(top, 2), apart_, least, most, kDifferingInk);
  }

  bool has_maps = false;
  /// The difference at the ends of the colour scale.
  float peak = 1;

 private:
  int64_t row_top(int64_t top, int row) const {
    return top + kDiffLine + row * (row_height_ + kDiffGap);
  }

  Picture tile(Tensor map, float lowest, float highest, const Palette& colours) const {
    const Tensor values(map.shape(), map.values());
    for (float& value : map.values())
      value = highest > lowest ? (value - lowest) / (highest - lowest) : 0;
    Picture picture = heat_picture(map, colours);
    for (int64_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(values.data()[i]))
        set_pixel(picture, i / picture.width, i % picture.width, nan_colour());
    }
    return scaled_picture(picture, zoom_);
  }

  void draw_maps(Canvas& canvas, int64_t left, int64_t top) const {
    const Palette plain = colour_map("viridis");
    const auto column = [&](const std::string& caption, const Tensor& x, const Tensor& y) {
      canvas.text(left, top + kDiffLine - 7, {caption, Font::label}, ink::kMuted);
      const auto [lowest, highest] = joint_range(x, y);
      canvas.picture(left, row_top(top, 0), tile(x, lowest, highest, plain));
      canvas.picture(left, row_top(top, 1), tile(y, lowest, highest, plain));
    };
    column("all channels' norm", norms_of(a_), norms_of(b_));
    if (apart_) {
      const Tensor norms = norms_of(apart_);
      canvas.picture(left, row_top(top, 2),
                     tile(norms, 0, robust_peak(norms.values(), 0), colour_map("magma")));
    }
    left += kDiffWidth - kDiffChannels * (kDiffTile + kDiffGap) + kDiffGap;
    for (const int64_t channel : worst_channels(a_, b_, apart_)) {
      column(fmt::format("channel {}", channel), channel_map(a_, channel),
             channel_map(b_, channel));
      if (apart_) {
        canvas.picture(left, row_top(top, 2),
                       tile(channel_map(apart_, channel), -peak, peak, colour_map("coolwarm")));
      }
      left += kDiffTile + kDiffGap;
    }
  }

  static Tensor norms_of(const Tensor& maps) {
    const int64_t channels = maps.shape()[2];
    Tensor norms({maps.shape()[0], maps.shape()[1], 1});
    for (int64_t i = 0; i < norms.size(); ++i) {
      const float* first = maps.data() + i * channels;
      norms.data()[i] =
          static_cast<float>(std::sqrt(std::inner_product(first, first + channels, first, 0.0)));
    }
    return norms;
  }

  void draw_values(Canvas& canvas, int64_t left, int64_t top, const Tensor& values, float lowest,
                   float highest, uint8_t colour) const {
    lowest = std::min(lowest, 0.F);
    highest = std::max(highest, 0.F);
    const double range = highest > lowest ? static_cast<double>(highest) - lowest : 1;
    const auto y = [&](float value) {
      return top + std::llround((highest - value) / range * (row_height_ - 1));
    };
    const int64_t bars = std::min(values.size(), kDiffWidth);
    const int64_t width = std::max<int64_t>(kDiffWidth / bars * 4 / 5, 1);
    canvas.fill({left, top, kDiffWidth, row_height_}, ink::kPaper + 1);
    for (int64_t bar = 0; bar < bars; ++bar) {
      float least = 0;
      float most = 0;
      bool finite = true;
      for (int64_t i = bar * values.size() / bars; i < (bar + 1) * values.size() / bars; ++i) {
        finite = finite && std::isfinite(values.data()[i]);
        least = finite ? std::min(least, values.data()[i]) : lowest;
        most = finite ? std::max(most, values.data()[i]) : highest;
      }
      canvas.fill({left + (2 * bar + 1) * kDiffWidth / (2 * bars) - width / 2, y(most), width,
                   y(least) - y(most) + 1},
                  finite ? colour : ink::kNaN);
    }
    canvas.fill({left, y(0), kDiffWidth, 1}, ink::kMuted);
    canvas.text(left + kDiffWidth + 8, top + 10, {number_label(highest, 2), Font::label},
                ink::kMuted);
    canvas.text(left + kDiffWidth + 8, top + row_height_, {number_label(lowest, 2), Font::label},
                ink::kMuted);
  }

  Tensor a_;
  Tensor b_;
  /// Empty where the shapes differ.
  Tensor apart_;
  double zoom_;
  int64_t row_height_;
};

}  // namespace

Figure draw(const Diff& diff) {
  constexpr int64_t kRightGutter = 66;
  const LayerPair& pair = diff.pairs[diff.drawn];
  const auto file = [](const DiffParty& party) {
    return std::filesystem::path(party.name).filename().string();
  };
  PageText text{
      diff.first_difference ? "First difference: " + diff.pairs[*diff.first_difference].a.name
                            : "No difference",
      {"A: " + file(diff.a), "B: " + file(diff.b), fmt::format("{} pairs", diff.pairs.size())}};
  std::optional<PairRows> rows;
  if (diff.drawn_a.size() > 0 && diff.drawn_b.size() > 0) rows.emplace(diff);
  if (rows && rows->has_maps && rows->has_difference()) {
    text.scale = {{number_label(-rows->peak, 2), "0", number_label(rows->peak, 2)},
                  "B − A, in the channels that differ most"};
  }
  text.has_nan = pair.discrepancy.not_finite > 0;

  std::vector<std::string> remarks;
  if (diff.first_difference == diff.drawn) remarks = diff.clues;
  const int64_t chart_height = 2 * kDiffLine + kDepthHeight + kPositionAxisHeight + 16;
  const int64_t words_height = (1 + std::ssize(remarks)) * kDiffLine + 4;
  Page page(text, colour_map("coolwarm"), chart_height + words_height + (rows ? rows->height() : 0),
            kDiffGutter + kDiffWidth + kRightGutter);
  const int64_t left = page.left + kDiffGutter;
  draw_depth_chart(page.canvas, left, page.top, diff);
  int64_t baseline = page.top + chart_height + 18;
  const std::string twin = pair.a.name == pair.b.name ? "" : " against " + pair.b.name;
  page.canvas.text(left, baseline,
                   {fmt::format("{}{}  ·  {}  ·  {}{}", pair.a.name, twin, to_string(pair.a.shape),
                                std::isfinite(pair.discrepancy.error) ? "error " : "",
                                error_label(pair.discrepancy)),
                    Font::body, kDiffWidth});
  for (const std::string& remark : remarks) {
    page.canvas.text(left, baseline += kDiffLine, {remark, Font::body, kDiffWidth}, ink::kMuted);
  }
  if (rows) rows->draw(page.canvas, left, page.top + chart_height + words_height);
  return Figure(std::move(page.canvas));
}

}  // namespace cnnscope
