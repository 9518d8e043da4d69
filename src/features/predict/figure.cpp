// An answer on its picture.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "cnnscope/predict.h"
#include "core/text.h"
#include "model/backdrop.h"
#include "render/gallery.h"
#include "render/photo.h"
#include "render/slices.h"

namespace cnnscope {
namespace {

constexpr Rgb kPanelPaper = {255, 255, 255};
constexpr Rgb kBarColour = {205, 222, 246};
constexpr int64_t kRowHeight = 30;

struct ListRow {
  std::string name;
  std::string figure;
  /// How much of the row its bar fills.
  double share = 0;
  std::optional<Rgb> swatch = {};
};

constexpr int64_t kListMargin = 14;

/// Adds as many rows as fit beside the panel's picture.
void add_list(Panel& panel, std::vector<ListRow> rows) {
  const Picture picture = panel.pictures[0];
  const int64_t width = std::max<int64_t>(picture.width, 360);
  const int64_t height =
      std::max(picture.height, kRowHeight * std::min<int64_t>(std::ssize(rows), 10));
  if (const int64_t room = height / kRowHeight; std::ssize(rows) > room) {
    rows[room - 1] = {fmt::format("and {} more", std::ssize(rows) - room + 1)};
    rows.resize(room);
  }
  std::vector<Label>& labels = panel.labels[panel.pictures.size()];
  panel.pictures.push_back(plain_picture(height, width, kPanelPaper));
  int64_t top = 0;
  for (const ListRow& row : rows) {
    const int64_t left = kListMargin + (row.swatch ? kRowHeight : 0);
    const Rectangle whole{left, top + 1, width - left, kRowHeight - 4};
    const TextLine figure(row.figure, Font::body, width / 2);
    labels.push_back({{kListMargin, top + 3, kRowHeight - 8, kRowHeight - 8}, row.swatch});
    labels.push_back(
        {{left, whole.top, std::llround(row.share * whole.width), whole.height}, kBarColour});
    labels.push_back({whole, {}, {row.name, Font::body, whole.width - figure.width - 24}});
    labels.push_back({.area = whole, .line = figure, .align = Align::right});
    top += kRowHeight;
  }
}

std::vector<ListRow> rows_of(const Answer& answer) {
  std::vector<ListRow> rows;
  const auto percent = [](double share) { return fmt::format("{:.1f}%", 100 * share); };
  for (const ClassArea& area : answer.areas)
    rows.push_back({area.name(), percent(area.share), area.share, class_colour(area.index)});
  for (const OutputValues& output : answer.values) {
    const int64_t count =
        answer.task == "values" && output.values.size() <= 32 ? output.values.size() : 0;
    rows.push_back({output.layer, to_string(output.values.shape())});
    for (int64_t i = 0; i < count; ++i)
      rows.push_back({fmt::format("value {}", i), number_label(output.values.data()[i], 5)});
  }
  for (const Predictions& output : answer.classes) {
    if (output.guessed || answer.classes.size() > 1)
      rows.push_back({output.guessed ? "as classes, which is only a guess:" : output.layer + ":"});
    for (const Prediction& each : output.top)
      rows.push_back({each.name(), percent(each.probability), each.probability});
  }
  return rows;
}

Picture middle_of(const Tensor& pixels, int64_t side) {
  if (pixels.rank() <= 2) {
    const Tensor series = pixels.rank() == 2 ? pixels : pixels.reshaped({pixels.size(), 1});
    return line_plot(Slices(series).middle(), side / 3, side);
  }
  const Picture picture = pixel_picture(Slices(pixels).middle());
  return scaled_picture(picture, 1.0 * side / std::max(picture.height, picture.width));
}

/// Each class's colour, for (spatial..., 1) classes.
Tensor coloured(const Tensor& mask) {
  Shape shape = mask.shape();
  shape.back() = 3;
  Tensor colours(shape);
  for (int64_t i = 0; i < mask.size(); ++i) {
    const Rgb colour = class_colour(static_cast<int64_t>(mask.data()[i]));
    std::ranges::copy(std::array{colour.red, colour.green, colour.blue}, colours.data() + 3 * i);
  }
  return colours;
}

Picture with_mask(const Photo& photo, const Answer& answer) {
  const Tensor colours = spread(coloured(answer.mask), answer.mask_placement, photo.from_input,
                                {photo.rgb.height, photo.rgb.width}, Blend::nearest);
  Picture tinted = pixel_picture(colours);
  auto* tints = reinterpret_cast<Rgb*>(tinted.row(0));
  const auto* own = reinterpret_cast<const Rgb*>(photo.rgb.row(0));
  for (int64_t i = 0; i < tinted.height * tinted.width; ++i)
    tints[i] = mixed(own[i], tints[i], 0.5F);
  return tinted;
}

/// The best is last, so that it lies on top. One that a better one would cover moves down a line.
std::vector<Label> captions_of(const Photo& photo, std::span<const Detection> found) {
  std::vector<Label> captions;
  for (const Detection& each : found) {
    Label caption = photo.caption(each, class_colour(each.index));
    Rectangle& own = caption.area;
    const auto better = std::ranges::find_if(captions, [&](const Label& other) {
      const Rectangle& area = other.area;
      return own.left < area.left + area.width && area.left < own.left + own.width &&
             std::abs(own.top - area.top) < own.height;
    });
    if (better != captions.end())
      own.top = std::min(better->area.top + own.height, photo.rgb.height - own.height);
    captions.push_back(std::move(caption));
  }
  std::ranges::reverse(captions);
  return captions;
}

/// The input, with whatever belongs on it, and then any picture that belongs beside it.
Panel panel_of(const Answer& answer, int64_t shortest, int64_t longest) {
  const Backdrop& backdrop = answer.backdrop;
  Panel panel;
  std::vector<Picture>& pictures = panel.pictures;
  bool has_mask = false;
  if (backdrop.size.size() == 2 && (backdrop.picture.samples || backdrop.pixels)) {
    const Photo photo(backdrop, shortest, longest);
    has_mask = !answer.mask_placement.grid.empty();
    pictures.push_back(has_mask ? with_mask(photo, answer) : photo.rgb);
    const std::vector<Detection>& found = answer.has_undecoded_boxes ? answer.places : answer.boxes;
    for (auto each = found.rbegin(); each != found.rend(); ++each) {
      photo.mark(pictures[0], *each, class_colour(each->index));
    }
    panel.labels[0] = captions_of(photo, found);
  } else if (backdrop.pixels) {
    pictures.push_back(middle_of(backdrop.pixels, shortest));
  }
  const int64_t side =
      pictures.empty() ? shortest : std::max(pictures[0].height, pictures[0].width);
  if (answer.picture) pictures.push_back(middle_of(answer.picture, side));
  if (answer.mask && !has_mask) {
    const Tensor colours = Slices(coloured(answer.mask)).middle();
    const Picture mask = pixel_picture(colours);
    const int64_t height = answer.mask.rank() > 2
                               ? mask.height * side / std::max(mask.height, mask.width)
                               : kRowHeight;
    const int64_t width = mask.width * side / std::max(mask.height, mask.width);
    pictures.push_back(pixel_picture(picture_values(mask, 3, std::max<int64_t>(height, 1),
                                                    std::max<int64_t>(width, 1), "nearest")));
  }
  if (pictures.empty()) pictures.push_back(plain_picture(1, 1, kPanelPaper));
  return panel;
}

std::string title_of(const Predicted& result) {
  const std::string name = result.input.empty() ? "input" : result.input.filename().string();
  return result.item ? fmt::format("{}, item {}", name, *result.item) : name;
}

}  // namespace

Figure draw(const Predicted& result) {
  const Answer& answer = result.answer;
  const bool is_alone = answer.task == "boxes";
  std::vector<Panel> panels;
  for (const Answer* each : {result.before ? &*result.before : nullptr, &answer}) {
    if (!each) continue;
    Panel& panel =
        panels.emplace_back(panel_of(*each, 448, is_alone && !result.before ? 800 : 560));
    if (!is_alone && !each->picture) add_list(panel, rows_of(*each));
    if (result.before) panel.caption = each == &answer ? "after the change" : "before the change";
  }
  PageText text{
      title_of(result),
      {is_alone ? counted(std::ssize(answer.boxes) + std::ssize(answer.places), "detection")
                : answer.task}};
  if (answer.has_undecoded_boxes) text.notes.emplace_back("the boxes are not decoded");
  if (answer.backdrop.size.size() > 2) text.notes.emplace_back("the middle slice");
  if (std::string guess = guess_in_words(answer.backdrop); !guess.empty())
    text.notes.push_back(guess);
  return figure_of(draw_gallery(text, panels, colour_map("gray")));
}

Figure draw(std::span<const Predicted> results) {
  if (results.size() == 1) return draw(results[0]);
  std::vector<Panel> panels;
  for (const Predicted& result : results.first(std::min(results.size(), kMostOnSheet))) {
    if (!result.failure.empty()) continue;
    Panel& panel = panels.emplace_back(panel_of(result.answer, 320, 320));
    panel.caption = title_of(result);
    panel.detail = result.brief();
  }
  PageText text{"Predictions", {counted(std::ssize(results), "input")}};
  if (results.size() > kMostOnSheet)
    text.notes.push_back(fmt::format("the first {} are drawn", kMostOnSheet));
  if (panels.empty()) panels.push_back({{plain_picture(1, 1, kPanelPaper)}});
  return figure_of(draw_gallery(text, panels, colour_map("gray")));
}

}  // namespace cnnscope
