#include "cnnscope/sheet.h"

#include <fmt/ranges.h>
#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "features/maps/figures.h"
#include "model/layout.h"

namespace cnnscope {
namespace {

/// Cuts away leading axes until two spatial ones are left. The option chooses along the first that
/// has a choice, and any others are cut in the middle.
Tensor chosen_slice(Tensor values, const SheetOptions& options, SheetFacts& facts, PageText& text) {
  while (values.rank() > 3) {
    const int64_t count = values.shape()[0];
    int64_t index = count / 2;
    if (facts.slices == 0 && (count > 1 || values.rank() == 4)) {
      const int64_t asked = options.slice.value_or(index);
      if (!options.nearest_slice && (asked >= count || asked < -count)) {
        fail<UsageError>("there is no slice {}. Choose one from 0 to {}", asked, count - 1);
      }
      index = std::clamp<int64_t>(asked < 0 ? asked + count : asked, 0, count - 1);
      facts.slice = index;
      facts.slices = count;
    }
    if (count > 1) text.notes.push_back(fmt::format("slice {} of {}", index, count));
    values = batch_item(values, index);
  }
  Shape shape = values.shape();
  shape.insert(shape.begin(), 3 - shape.size(), 1);
  return values.reshaped(shape);
}

void record_statistics(const LayerStatistics& statistics, bool one_position, SheetFacts& facts) {
  facts.nans = statistics.nans;
  facts.infinities = statistics.infinities;
  facts.lowest = statistics.lowest;
  facts.highest = statistics.highest;
  for (int64_t c = 0; !one_position && c < std::ssize(statistics.channels); ++c) {
    const ChannelStatistics::Kind kind = statistics.channels[c].kind;
    if (kind == ChannelStatistics::Kind::dead) facts.dead.push_back(c);
    if (kind == ChannelStatistics::Kind::constant) facts.constant.push_back(c);
  }
}

void note_faults(const SheetFacts& facts, PageText& text) {
  const auto note = [&](int64_t count, std::string_view what) {
    if (count > 0) text.notes.push_back(fmt::format("{} {}", count, what));
  };
  note(std::ssize(facts.dead), facts.dead.size() == 1 ? "silent channel" : "silent channels");
  note(std::ssize(facts.constant),
       facts.constant.size() == 1 ? "constant channel" : "constant channels");
  note(facts.nans, "NaN");
  note(facts.infinities, "infinite");
  text.has_nan = facts.nans > 0;
  text.has_infinity = facts.infinities > 0;
}

Canvas draw_layer(const LayerValues& layer, const SheetOptions& options, SheetFacts& facts) {
  options.check();
  SheetContent content{.normalization = normalization_named(options.normalize),
                       .colours = colour_map(options.cmap),
                       .text = {layer.module.empty() ? layer.name : layer.module}};
  if (content.text.title != layer.name) content.text.notes.push_back(layer.name);
  if (!layer.type.empty()) content.text.notes.push_back(layer.type);
  content.text.notes.push_back(to_string(layer.shape()));
  const Layout layout(layer, options.batch);
  facts.spatial_axes = rank_of(layout.extents);
  if (layout.is_refolded())
    content.text.notes.push_back(fmt::format("as a grid of {}", fmt::join(layout.extents, " × ")));
  if (layout.unplaced > 0)
    content.text.notes.push_back(counted(layout.unplaced, "other token") + " not drawn");
  if (layer.stored.size() == 0) {
    content.text.notes.emplace_back("no values");
    return options.bare ? Canvas(1, 1, content.colours, 0)
                        : Page(content.text, content.colours, 0, 0).canvas;
  }

  if (layout.batch > 1)
    content.text.notes.push_back(fmt::format("item {} of {}", options.item, layout.batch));
  const Tensor item =
      batch_item(layout.arranged(layer.stored), layout.batch > 1 ? options.item : 0);
  content.values = chosen_slice(item, options, facts, content.text);
  content.statistics = measure_channels(content.values);
  const Shape& maps = content.values.shape();
  if (content.values.size() == item.size()) {
    record_statistics(content.statistics, item.size() == maps[2], facts);
  } else {
    record_statistics(measure_channels(item), false, facts);
  }
  note_faults(facts, content.text);

  if (options.layout == "pca" && maps[0] * maps[1] > 1)
    return draw_components(content, options.bare);
  const bool sequence = facts.spatial_axes == 1;
  if (!options.bare && maps[0] * maps[1] == 1) return draw_bars(content);
  if (!options.bare && sequence) return draw_sequence(content);
  facts.columns = options.layout == "strip" ? maps[2] : sequence ? 1 : grid_columns(maps);
  return options.bare ? draw_bare(content, facts.columns) : draw_grid(content, facts.columns);
}

}  // namespace

void SheetOptions::check() const {
  if (layout != "grid" && layout != "strip" && layout != "pca") {
    fail<UsageError>("there is no layout '{}'. Choose grid, strip or pca", printable(layout));
  }
  normalization_named(normalize);
  colour_map(cmap);
  if (item < 0 || item >= batch) {
    fail<UsageError>("there is no item {} in a batch of {}. Items count from 0", item, batch);
  }
}

int spatial_axis_count(const Shape& shape, int channel_axis, int64_t batch) {
  return rank_of(Layout(shape, identity_order(rank_of(shape)), channel_axis, batch).extents);
}

Sheet::Sheet(const LayerValues& layer, const SheetOptions& options, SheetFacts facts)
    : Figure(within(fmt::format("layer '{}'", printable(layer.name)),
                    [&] { return figure_of(draw_layer(layer, options, facts)); })),
      facts_(std::move(facts)) {}

}  // namespace cnnscope
