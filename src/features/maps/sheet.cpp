#include "cnnscope/sheet.h"

#include <fmt/ranges.h>
#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "features/maps/figures.h"
#include "features/maps/pages.h"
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

/// Leaves only the chosen channels in `content`.
void keep_channels(const SheetOptions& options, SheetContent& content) {
  const Tensor all = content.values;
  const int64_t channels = all.shape()[2];
  std::vector<ChannelStatistics> statistics;
  for (const int64_t channel : options.channels) {
    if (channel < channels) {
      content.chosen.push_back(channel);
      statistics.push_back(content.statistics.channels[channel]);
    } else if (!options.nearest_slice) {
      fail<UsageError>("there is no channel {}. Choose from 0 to {}", channel, channels - 1);
    }
  }
  const int64_t count = std::ssize(content.chosen);
  content.text.notes.push_back(fmt::format("{} of {}", count, counted(channels, "channel")));
  content.statistics.channels = std::move(statistics);
  content.values = Tensor({all.shape()[0], all.shape()[1], count});
  float* kept = content.values.data();
  for (int64_t first = 0; first < all.size(); first += channels) {
    for (const int64_t channel : content.chosen) *kept++ = all.data()[first + channel];
  }
}

Canvas draw_nothing(const SheetContent& content, bool bare) {
  return bare ? Canvas(1, 1, content.colours, 0) : Page(content.text, content.colours, 0, 0).canvas;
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
    return draw_nothing(content, options.bare);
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
  if (!options.channels.empty() && maps[0] * maps[1] > 1) {
    keep_channels(options, content);
    facts.channels = content.chosen;
    if (content.chosen.empty()) return draw_nothing(content, options.bare);
  }

  if (options.layout == "pca" && maps[0] * maps[1] > 1)
    return draw_components(content, options.bare);
  const bool sequence = facts.spatial_axes == 1;
  if (!options.bare && maps[0] * maps[1] == 1) return draw_bars(content);
  if (!options.bare && sequence) return draw_sequence(content);
  const int64_t usual = options.layout == "strip" ? maps[2] : sequence ? 1 : grid_columns(maps);
  facts.columns = std::min(options.columns.value_or(usual), maps[2]);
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
  if (!channels.empty() && std::ranges::min(channels) < 0)
    fail<UsageError>("channels count from 0, so there is no channel {}",
                     std::ranges::min(channels));
  if (columns && *columns < 1)
    fail<UsageError>("{} takes 1 or more, not {}", option("columns"), *columns);
  if (columns && layout != "grid")
    fail<UsageError>("only a grid has columns. Leave out {} or {}", option("columns"),
                     option("layout"));
}

void check_channels(const MapsResult& result, const SheetOptions& options) {
  std::set<int64_t> drawn;
  for (const DrawnLayer& layer : result.layers)
    drawn.insert(layer.facts.channels.begin(), layer.facts.channels.end());
  for (const int64_t channel : options.channels) {
    if (!drawn.contains(channel))
      fail<UsageError>(
          "none of the chosen layers has a feature map for channel {}. Channels count from 0",
          channel);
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
