// The largest effects and the error against depth, over one pair's maps and their difference.
#include "features/diff/figure.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include "features/diff/text.h"

namespace cnnscope {
namespace {

constexpr int64_t kDiffGutter = 56;
constexpr int64_t kDepthHeight = 220;
constexpr uint8_t kFirstInk = ink::kLevels - 1;
constexpr uint8_t kRescalingInk = ink::kLevels * 6 / 10;
constexpr uint8_t kUnmeasuredInk = ink::kPaper + 6;

/// A bar for each pair, on a logarithmic scale, under two lines for labels.
class DepthChart {
 public:
  DepthChart(const Diff& diff, Canvas& canvas, int64_t left, int64_t top)
      : diff_(diff),
        canvas_(canvas),
        left_(left),
        top_(top),
        bottom_(top + 2 * kDiffLine + kDepthHeight) {
    double least = std::min(diff.tolerance, 0.1);
    for (const LayerPair& pair : diff.pairs) least = std::min(least, pair.unexplained_error());
    lowest_decade_ = static_cast<int>(std::floor(std::log10(std::max(least / 2, 2e-8))));
  }

  void draw() const {
    for (int decade = lowest_decade_; decade <= 0; ++decade) {
      const int64_t y = y_of(std::pow(10, decade));
      canvas_.fill({left_, y, kDiffWidth, 1}, decade == lowest_decade_ ? ink::kMuted : ink::kFaint);
      canvas_.text(left_ - 8, y + 5,
                   {decade == 0 ? "1" : fmt::format("1e−{}", -decade), Font::label}, ink::kMuted,
                   Align::right);
    }
    std::string caption = "error of each pair, from input to output";
    bool all_measured = true;
    for (size_t place = 0; place < diff_.pairs.size(); ++place) {
      const LayerPair& pair = diff_.pairs[place];
      const bool measured = std::isfinite(pair.discrepancy.error);
      all_measured = all_measured && measured;
      draw_pair(place, pair.agrees ? kAgreeingInk : measured ? kDifferingInk : kUnmeasuredInk);
    }
    if (!all_measured) caption += " (grey: other shapes, NaN or infinity)";
    if (diff_.pairs[0].rescaled_error) caption += " (pale: only a factor for each channel)";
    if (diff_.first_difference) {
      draw_pair(*diff_.first_difference, kFirstInk);
      point_at(*diff_.first_difference, 0, "first difference",
               diff_.pairs[*diff_.first_difference].a.name);
    }
    if (!diff_.culprits.empty()) {
      const size_t worst = diff_.culprits[0].pair;
      draw_pair(worst, kFirstInk);
      if (worst != diff_.first_difference)
        point_at(worst, 1, "largest effect", diff_.culprits[0].layer.name);
    } else if (diff_.largest_jump && diff_.largest_jump != diff_.first_difference) {
      point_at(*diff_.largest_jump, 1, "largest jump", diff_.pairs[*diff_.largest_jump].a.name);
    }
    const int64_t limit = y_of(diff_.tolerance);
    for (int64_t x = 0; x + 5 < kDiffWidth; x += 9)
      canvas_.fill({left_ + x, limit, 5, 1}, ink::kStrong);
    canvas_.text(left_ + kDiffWidth + 8, limit + 5, {"tolerance", Font::label});
    draw_position_axis(canvas_, left_, bottom_ + 1, kDiffWidth, std::ssize(diff_.pairs), caption);
  }

 private:
  int64_t y_of(double error) const {
    // Errors reach 2, and a pair that has none goes a little higher.
    constexpr double kHighestDecade = 0.4;
    const double share = (std::log10(error) - lowest_decade_) / (kHighestDecade - lowest_decade_);
    return bottom_ - std::llround(std::clamp(share, 0.0, 1.0) * kDepthHeight);
  }

  int64_t x_of(size_t place) const {
    return left_ +
           (2 * static_cast<int64_t>(place) + 1) * kDiffWidth / (2 * std::ssize(diff_.pairs));
  }

  void draw_pair(size_t place, uint8_t colour) const {
    const int64_t width = std::clamp<int64_t>(kDiffWidth * 4 / 5 / std::ssize(diff_.pairs), 1, 48);
    const auto bar = [&](double error, uint8_t shade) {
      const int64_t y = std::min(y_of(error), bottom_ - 2);
      canvas_.fill({x_of(place) - width / 2, y, width, bottom_ - y}, shade);
    };
    bar(diff_.pairs[place].discrepancy.error, kRescalingInk);
    bar(diff_.pairs[place].unexplained_error(), colour);
  }

  void point_at(size_t place, int64_t line, std::string_view what, std::string_view name) const {
    const LayerPair& pair = diff_.pairs[place];
    const int64_t x = x_of(place);
    const int64_t y = top_ + line * kDiffLine;
    canvas_.fill({x, y + 4, 1, y_of(pair.unexplained_error()) - y - 4}, ink::kMuted);
    const TextLine label(fmt::format("{}: {}", what, name), Font::label, kDiffWidth / 2);
    const int64_t start = x + 6 + label.width < left_ + kDiffWidth ? x + 6 : x - 6 - label.width;
    canvas_.fill({start, y + 2, label.width, 18}, ink::kPaper);
    canvas_.text(start, y + 15, label);
  }

  const Diff& diff_;
  Canvas& canvas_;
  int64_t left_;
  int64_t top_;
  int64_t bottom_;
  int lowest_decade_;
};

constexpr size_t kDrawnCulprits = 6;

int64_t culprits_height(const Diff& diff) {
  const auto rows = static_cast<int64_t>(std::min(diff.culprits.size(), kDrawnCulprits));
  return rows > 0 ? (rows + 2) * kDiffLine : 0;
}

/// A row for each of the worst: its name, a bar for its effect, and the cause.
void draw_culprits(const Diff& diff, Canvas& canvas, int64_t left, int64_t top) {
  constexpr int64_t kNameWidth = 300;
  constexpr int64_t kBarWidth = 170;
  constexpr int64_t kCauseLeft = kNameWidth + kBarWidth + 72;
  if (diff.culprits.empty()) return;
  canvas.text(left, top + 15,
              {"effect on the output, with this layer alone taken from B", Font::label},
              ink::kMuted);
  for (size_t i = 0; i < std::min(diff.culprits.size(), kDrawnCulprits); ++i) {
    const Culprit& culprit = diff.culprits[i];
    top += kDiffLine;
    const int64_t bar = std::llround(1 + kBarWidth * culprit.effect / diff.culprits[0].effect);
    canvas.text(left, top + 15, {culprit.layer.name, Font::label, kNameWidth - 12});
    canvas.fill({left + kNameWidth, top + 2, bar, 16}, i == 0 ? kFirstInk : kDifferingInk);
    canvas.text(left + kNameWidth + bar + 6, top + 15,
                {percent_label(culprit.effect), Font::label});
    if (culprit.cause.empty()) continue;
    canvas.text(left + kCauseLeft, top + 15,
                {cause_label(culprit), Font::label, kDiffWidth + 60 - kCauseLeft}, ink::kMuted);
  }
}

std::string title_of(const Diff& diff) {
  if (!diff.first_difference) return "No difference";
  if (!diff.culprits.empty()) return "Largest effect: " + diff.culprits[0].layer.name;
  return "First difference: " + diff.pairs[*diff.first_difference].a.name;
}

}  // namespace

Figure draw(const Diff& diff) {
  constexpr int64_t kRightGutter = 66;
  const LayerPair& pair = diff.pairs[diff.drawn];
  const auto file = [](const DiffParty& party) {
    return std::filesystem::path(party.name).filename().string();
  };
  PageText text{
      title_of(diff),
      {"A: " + file(diff.a), "B: " + file(diff.b), fmt::format("{} pairs", diff.pairs.size())}};
  if (diff.agreement) text.notes.push_back(agreement_label(*diff.agreement));
  std::optional<PairRows> rows;
  if (diff.drawn_a.size() > 0 && diff.drawn_b.size() > 0) rows.emplace(diff);
  if (rows) text.scale = rows->scale();
  text.has_nan = pair.discrepancy.not_finite > 0;

  std::vector<std::string> remarks;
  if (diff.first_difference == diff.drawn) remarks = diff.clues;
  if (!diff.picture.empty())
    remarks.push_back("on " + diff.picture + ", where the outputs differ most");
  const int64_t chart_height =
      culprits_height(diff) + 2 * kDiffLine + kDepthHeight + kPositionAxisHeight + 16;
  const int64_t words_height = (1 + std::ssize(remarks)) * kDiffLine + 4;
  Page page(text, colour_map("coolwarm"), chart_height + words_height + (rows ? rows->height() : 0),
            kDiffGutter + kDiffWidth + kRightGutter);
  const int64_t left = page.left + kDiffGutter;
  draw_culprits(diff, page.canvas, left, page.top);
  DepthChart(diff, page.canvas, left, page.top + culprits_height(diff)).draw();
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
  return figure_of(std::move(page.canvas));
}

}  // namespace cnnscope
