#include "cnnscope/sheet.h"

#include <strings.h>

#include <algorithm>

#include "core/error.h"
#include "core/shape.h"
#include "core/text.h"
#include "features/maps/figures.h"

namespace cnnscope {
namespace {

bool has_batch_axis(const Shape& shape, int channel_axis, int64_t batch) {
  return channel_axis > 0 && shape[0] == batch;
}

/// values[index], without a copy.
Tensor part_of(const Tensor& values, int64_t index) {
  const int64_t size = values.size() / values.shape()[0];
  return Tensor::borrow({values.shape().begin() + 1, values.shape().end()},
                        values.data() + index * size, std::make_shared<Tensor>(values));
}

/// The chosen item of the batch, with its channels last.
Tensor chosen_item(const LayerValues& layer, const SheetOptions& options, PageText& text) {
  const Tensor values = layer.channels_last();
  if (values.rank() == 0) return values.reshaped({1});
  if (!has_batch_axis(layer.shape(), layer.channel_axis, options.batch)) return values;
  if (options.batch > 1)
    text.notes.push_back(fmt::format("item {} of {}", options.item, options.batch));
  return part_of(values, options.item);
}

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
    values = part_of(values, index);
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
  note(std::ssize(facts.dead), facts.dead.size() == 1 ? "dead channel" : "dead channels");
  note(std::ssize(facts.constant),
       facts.constant.size() == 1 ? "constant channel" : "constant channels");
  note(facts.nans, "NaN");
  note(facts.infinities, "infinite");
  text.has_nan = facts.nans > 0;
  text.has_infinity = facts.infinities > 0;
}

Canvas draw_layer(const LayerValues& layer, const SheetOptions& options, SheetFacts& facts) {
  options.check();
  Subject subject{.normalization = normalization_named(options.normalize),
                  .colours = colour_map(options.cmap),
                  .text = {layer.name}};
  if (!layer.type.empty()) subject.text.notes.push_back(layer.type);
  subject.text.notes.push_back(to_string(layer.shape()));
  facts.spatial_axes = spatial_axis_count(layer.shape(), layer.channel_axis, options.batch);
  if (layer.stored.size() == 0) {
    subject.text.notes.emplace_back("no values");
    return options.bare ? Canvas(1, 1, subject.colours, 0)
                        : Page(subject.text, subject.colours, 0, 0).canvas;
  }

  const Tensor item = chosen_item(layer, options, subject.text);
  subject.values = chosen_slice(item, options, facts, subject.text);
  subject.statistics = measure_channels(subject.values);
  const Shape& maps = subject.values.shape();
  if (subject.values.size() == item.size()) {
    record_statistics(subject.statistics, item.size() == maps[2], facts);
  } else {
    record_statistics(measure_channels(item), false, facts);
  }
  note_faults(facts, subject.text);

  const bool sequence = facts.spatial_axes == 1;
  if (!options.bare && maps[0] * maps[1] == 1) return draw_bars(subject);
  if (!options.bare && sequence) return draw_sequence(subject);
  facts.columns = options.layout == "strip" ? maps[2] : sequence ? 1 : grid_columns(maps);
  return options.bare ? draw_bare(subject, facts.columns) : draw_grid(subject, facts.columns);
}

}  // namespace

void SheetOptions::check() const {
  if (layout != "grid" && layout != "strip") {
    fail<UsageError>("there is no layout '{}'. Choose grid or strip", printable(layout));
  }
  normalization_named(normalize);
  colour_map(cmap);
  if (item < 0 || item >= batch) {
    fail<UsageError>("there is no item {} in a batch of {}. Items count from 0", item, batch);
  }
}

int spatial_axis_count(const Shape& shape, int channel_axis, int64_t batch) {
  if (shape.empty()) return 0;
  return rank_of(shape) - 1 - (has_batch_axis(shape, channel_axis, batch) ? 1 : 0);
}

Sheet::Sheet(const LayerValues& layer, const SheetOptions& options, SheetFacts facts)
    : Figure(within(fmt::format("layer '{}'", printable(layer.name)),
                    [&] { return figure_of(draw_layer(layer, options, facts)); })),
      facts_(std::move(facts)) {}

}  // namespace cnnscope
