#include "features/scan/evidence.h"

#include <algorithm>

#include "core/error.h"
#include "core/ordered_work.h"
#include "model/backdrop.h"
#include "model/layer_fields.h"
#include "ops/movement.h"

namespace cnnscope {
namespace {

/// About 100 MB in colour.
constexpr int64_t kMostPixelsKept = 8'000'000;

/// A region of a (height, width, channels) map whose corner is at `origin`.
Tensor cut_out(const Tensor& map, const Region& region, const Shape& origin = {0, 0}) {
  const prim::Slice cut({{region.first[0] - origin[0], region.first[1] - origin[1], 0}, {1, 1, 1}},
                        {region.size[0], region.size[1], map.shape()[2]});
  return evaluate(cut, {&map, 1});
}

/// The square, as far as one fits, that holds most of a projection's energy.
Region effective_part(const Tensor& projection) {
  constexpr double kShare = 0.9;
  const Shape& shape = projection.shape();
  if (std::ranges::all_of(projection.values(), [](float value) { return value == 0; }))
    return {{0, 0}, {shape[0], shape[1]}};
  Region part = region_holding(projection, kShare);
  const int64_t side = std::max(std::ranges::max(part.size), std::max(shape[0], shape[1]) / 4);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t size = std::clamp<int64_t>(side, 1, shape[axis]);
    part.first[axis] =
        std::clamp<int64_t>(part.first[axis] - (size - part.size[axis]) / 2, 0, shape[axis] - size);
    part.size[axis] = size;
  }
  return part;
}

/// One hit of one of a sheet's channels.
struct SheetSlot {
  const Hit* hit;
  size_t panel;
  size_t rank;
};

/// Runs of slots that share a picture, short enough to spread over the threads.
std::vector<std::span<const SheetSlot>> runs_by_picture(std::vector<SheetSlot>& slots) {
  constexpr size_t kLongestRun = 12;
  std::ranges::stable_sort(slots, {}, [](const SheetSlot& slot) { return slot.hit->picture; });
  std::vector<std::span<const SheetSlot>> runs;
  for (const SheetSlot& slot : slots) {
    const bool continues = !runs.empty() && runs.back().size() < kLongestRun &&
                           runs.back()[0].hit->picture == slot.hit->picture;
    if (!continues) runs.emplace_back(&slot, 0);
    runs.back() = {runs.back().data(), runs.back().size() + 1};
  }
  return runs;
}

}  // namespace

std::optional<Rule> scan_rule(const std::string& method) {
  const std::optional<Rule> rule = rule_named(method);
  if (rule || method == "none") return rule;
  fail<UsageError>("there is no method '{}'. Choose deconvnet, guided, gradient or none", method);
}

ScanContext::ScanContext(const Model& model, const Scan& made, const ScanDrawing& drawing)
    : scan(made),
      method(drawing.method),
      feed(scan_feed(model, made)),
      numbers(layer_numbers(feed, made)),
      tracer(feed, feed.main_input().number),
      fields(layer_fields(feed)),
      recent_pictures(kMostPixelsKept / element_count(made.size)) {
  layouts.reserve(scan.layers.size());
  for (const ScannedLayer& layer : scan.layers) layouts.push_back(feed.layout(view(layer)));
  if (scan.classifier.exists())
    output.emplace(feed, feed.layer(scan.classifier.layer), ClassNames());
}

Tensor ScanContext::pixels_of(int32_t picture, Shape* own_size) const {
  const auto read = [&] {
    ScanPicture now = scan.data.pictures[picture];
    const Picture whole = read_pixels(feed.main_input(), scan, now);
    if (now.checksum != scan.data.pictures[picture].checksum) fail("it has changed since the scan");
    return std::pair(feed.main_input().resized(whole), Shape{whole.height, whole.width});
  };
  const auto [pixels, size] =
      recent_pictures.get(picture, [&] { return within(scan.data.path(picture).string(), read); });
  if (own_size) *own_size = size;
  return pixels;
}

const View& ScanContext::view(const ScannedLayer& layer) const {
  return feed.graph->layers[numbers[&layer - scan.layers.data()]].view;
}

Region ScanContext::field(const ScannedLayer& layer, int64_t position) const {
  return tracer.behind(view(layer), layer.position({.position = position}));
}

Region ScanContext::patch(const ScannedLayer& layer, int64_t position, Region box,
                          int64_t side) const {
  const Layout& layout = layouts[&layer - scan.layers.data()];
  for (size_t axis = 0; axis < 2 && layout.grid.size() == 2; ++axis) {
    if (box.size[axis] <= side) continue;
    const double centre =
        layout.to_input[axis](Layout::position_in(layout.grid, position)[axis] + 0.5);
    box.first[axis] = std::clamp<int64_t>(std::llround(centre - side / 2.0), box.first[axis],
                                          box.first[axis] + box.size[axis] - side);
    box.size[axis] = side;
  }
  return box;
}

LayerEvidence::LayerEvidence(const ScanContext& context, const ScannedLayer& layer)
    : context_(context), layer_(layer) {
  const std::optional<Rule> rule = scan_rule(context.method);
  if (!rule) return;
  const int number = context.numbers[&layer - context.scan.layers.data()];
  projector_.emplace(context.feed, context.view(layer), context.fields[number].value(), *rule);
}

std::vector<int64_t> LayerEvidence::strongest(std::optional<int64_t> count) const {
  // About a second's work for two cores.
  constexpr int64_t kCheapMultiplyAdds = 50'000'000'000;
  const int64_t each = context_.scan.top * (projector_ ? projector_->multiply_adds() : 0);
  const int64_t most = has_small_tiles(context_.scan, layer_) ? kSheetChannels : kSheetChannels / 2;
  const int64_t usual = std::clamp<int64_t>(kCheapMultiplyAdds / (each + 1) / 16 * 16, 16, most);
  std::vector<int64_t> channels;
  for (int64_t c = 0; c < std::ssize(layer_.channels); ++c) {
    if (!shown_hits(layer_, c).empty()) channels.push_back(c);
  }
  std::ranges::stable_sort(channels, std::greater(),
                           [&](int64_t c) { return layer_.channels[c].highest; });
  channels.resize(std::min(count.value_or(usual), std::ssize(channels)));
  return channels;
}

std::span<const Hit> LayerEvidence::hits(int64_t channel) const {
  if (channel < 0 || channel >= std::ssize(layer_.channels)) {
    fail<UsageError>("layer '{}' has no channel {}. Choose one from 0 to {}", layer_.name, channel,
                     layer_.channels.size() - 1);
  }
  return layer_.hits(channel);
}

Evidence LayerEvidence::examine(const Tensor& pixels, int64_t channel, const Hit& hit) const {
  Evidence evidence{context_.field(layer_, hit.position)};
  evidence.patch = cut_out(pixels, evidence.field);
  if (!projector_) return evidence;
  // A position that sees only padding.
  evidence.projection = evidence.patch;
  if (evidence.patch.size() == 0) return evidence;
  const Shape at = layer_.position(hit);
  const Region crop = projector_->crop_for(at);
  evidence.projection =
      cut_out(projector_->project(cut_out(pixels, crop), channel, at), evidence.field, crop.first);
  if (!is_deep(context_.scan, layer_)) return evidence;
  const Region part = effective_part(evidence.projection);
  return {{{evidence.field.first[0] + part.first[0], evidence.field.first[1] + part.first[1]},
           part.size},
          cut_out(evidence.patch, part),
          cut_out(evidence.projection, part)};
}

std::vector<Evidence> LayerEvidence::of_channel(int64_t channel) const {
  const std::span<const Hit> list = hits(channel);
  std::vector<Evidence> all(list.size());
  parallel_for(std::ssize(list), [&](int64_t i) {
    all[i] = examine(context_.pixels_of(list[i].picture), channel, list[i]);
  });
  return all;
}

ScanSheet LayerEvidence::draw(std::span<const int64_t> channels,
                              const std::function<void(int64_t)>& on_hits) const {
  ScanSheet sheet(context_.scan, layer_, channels, projector_ ? context_.method : "");
  std::vector<SheetSlot> slots;
  for (size_t panel = 0; panel < channels.size(); ++panel) {
    const std::span<const Hit> list = hits(channels[panel]);
    for (size_t rank = 0; rank < shown_hits(layer_, channels[panel]).size(); ++rank) {
      slots.push_back({&list[rank], panel, rank});
    }
  }
  const std::vector<std::span<const SheetSlot>> runs = runs_by_picture(slots);
  // Each item is why its picture could not be used, if it could not.
  OrderedWork<std::string> work(std::ssize(runs), [&](int64_t i) -> std::string {
    Tensor pixels;
    try {
      pixels = context_.pixels_of(runs[i][0].hit->picture);
    } catch (const Error& error) {
      return error.what();
    }
    for (const SheetSlot& slot : runs[i]) {
      sheet.paint(slot.panel, slot.rank, examine(pixels, channels[slot.panel], *slot.hit));
    }
    return {};
  });
  for (const std::span<const SheetSlot> run : runs) {
    if (std::string gap = work.next(); !gap.empty()) sheet.gaps.insert(std::move(gap));
    on_hits(std::ssize(run));
  }
  return sheet;
}

std::vector<Evidence> evidence_for(const Model& model, const Scan& scan, const std::string& layer,
                                   int64_t channel, const ScanDrawing& drawing) {
  const ThreadScope threads(drawing.threads);
  const ScanContext context(model, scan, drawing);
  return LayerEvidence(context, scan.layer(layer)).of_channel(channel);
}

Figure draw_scan_sheet(const Model& model, const Scan& scan, const std::string& layer,
                       std::span<const int64_t> channels, const ScanDrawing& drawing) {
  const ThreadScope threads(drawing.threads);
  const ScanContext context(model, scan, drawing);
  const LayerEvidence evidence(context, scan.layer(layer));
  const std::vector<int64_t> strongest = evidence.strongest(drawing.channels);
  if (channels.empty() && strongest.empty()) fail("no channel of layer '{}' ever fires", layer);
  ScanSheet sheet = evidence.draw(channels.empty() ? strongest : channels, [](int64_t) {});
  if (!sheet.gaps.empty()) fail("{}", *sheet.gaps.begin());
  return figure_of(sheet.finish());
}

}  // namespace cnnscope
