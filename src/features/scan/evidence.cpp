#include "features/scan/evidence.h"

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/shape.h"
#include "features/scan/ordered_work.h"
#include "model/layer_fields.h"
#include "model/state.h"
#include "ops/movement.h"

namespace cnnscope {
namespace {

/// A region of a (height, width, channels) map whose corner is at `origin`.
Tensor cut_out(const Tensor& map, const Region& region, const Shape& origin = {0, 0}) {
  const prim::Slice cut({{region.first[0] - origin[0], region.first[1] - origin[1], 0}, {1, 1, 1}},
                        {region.size[0], region.size[1], map.shape()[2]});
  return evaluate(cut, {&map, 1});
}

/// The first item of an input's gradient, as (height, width, channels) with red first.
Tensor as_pixels(const Tensor& gradient, const ScanFeed& feed) {
  const Shape& shape = gradient.shape();
  const Shape strides = strides_of(shape);
  const PictureAxes& axes = feed.axes;
  const int64_t channels = std::ssize(feed.preprocessing.mean);
  Tensor pixels({shape[axes.height], shape[axes.width], channels});
  float* next = pixels.data();
  for (int64_t y = 0; y < shape[axes.height]; ++y) {
    for (int64_t x = 0; x < shape[axes.width]; ++x, next += channels) {
      const float* from = gradient.data() + y * strides[axes.height] + x * strides[axes.width];
      for (int64_t c = 0; c < channels; ++c) {
        next[c] = from[c == 0 ? 0 : c * strides[axes.channels]] / feed.preprocessing.std[c];
      }
      if (feed.preprocessing.bgr) std::swap(next[0], next[2]);
    }
  }
  return pixels;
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

ScanSubject::ScanSubject(const Model& model, const Scan& made, const ScanDrawing& drawing)
    : scan(made),
      method(drawing.method),
      feed(model, made),
      numbers(feed.numbers_of(made)),
      tracer(*feed.graph, feed.input),
      fields(layer_fields(model.state().network.info(), *feed.graph)) {}

const View& ScanSubject::view(const ScannedLayer& layer) const {
  return feed.graph->layers[numbers[&layer - scan.layers.data()]].view;
}

Region ScanSubject::field(const ScannedLayer& layer, int64_t position) const {
  const Box box = tracer.behind(view(layer), layer.position({.position = position}));
  const Interval down = box[feed.axes.height];
  const Interval across = box[feed.axes.width];
  return {{down.first, across.first}, {down.size(), across.size()}};
}

LayerEvidence::LayerEvidence(const ScanSubject& subject, const ScannedLayer& layer)
    : subject_(subject), layer_(layer) {
  const std::optional<Rule> rule = scan_rule(subject.method);
  if (!rule) return;
  const int number = subject.numbers[&layer - subject.scan.layers.data()];
  projector_.emplace(*subject.feed.graph, subject.feed.input, subject.feed.axes,
                     subject.view(layer), subject.fields[number].value(), *rule);
}

std::vector<int64_t> LayerEvidence::strongest(std::optional<int64_t> count) const {
  // About a second's work for two cores.
  constexpr int64_t kCheapMultiplyAdds = 50'000'000'000;
  const int64_t each = subject_.scan.top * (projector_ ? projector_->multiply_adds() : 0);
  const int64_t most = has_small_tiles(subject_.scan, layer_) ? kSheetChannels : kSheetChannels / 2;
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

Tensor LayerEvidence::pixels_of(int32_t picture) const {
  const DataSet& data = subject_.scan.data;
  return within(data.path(picture).string(), [&] {
    ScanPicture now = data.pictures[picture];
    Tensor pixels = subject_.feed.read_pixels(data.root, now);
    if (now.checksum != data.pictures[picture].checksum) fail("it has changed since the scan");
    return pixels;
  });
}

Evidence LayerEvidence::examine(const Tensor& pixels, int64_t channel, const Hit& hit) const {
  const ScanFeed& feed = subject_.feed;
  Evidence evidence{subject_.field(layer_, hit.position)};
  evidence.patch = cut_out(pixels, evidence.field);
  if (!projector_) return evidence;
  // A position that sees only padding.
  evidence.projection = evidence.patch;
  if (evidence.patch.size() == 0) return evidence;
  const Shape at = layer_.position(hit);
  const Region crop = projector_->crop_for(at);
  const Tensor input = feed.scaled(cut_out(pixels, crop), projector_->input_shape());
  evidence.projection =
      cut_out(as_pixels(projector_->project(input, channel, at), feed), evidence.field, crop.first);
  return evidence;
}

std::vector<Evidence> LayerEvidence::of_channel(int64_t channel) const {
  const std::span<const Hit> list = hits(channel);
  std::vector<Evidence> all(list.size());
  parallel_for(std::ssize(list),
               [&](int64_t i) { all[i] = examine(pixels_of(list[i].picture), channel, list[i]); });
  return all;
}

ScanSheet LayerEvidence::draw(std::span<const int64_t> channels,
                              const std::function<void(int64_t)>& on_hits) const {
  ScanSheet sheet(subject_.scan, layer_, channels, projector_ ? subject_.method : "");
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
      pixels = pixels_of(runs[i][0].hit->picture);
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
  const ScanSubject subject(model, scan, drawing);
  return LayerEvidence(subject, scan.layer(layer)).of_channel(channel);
}

Figure draw_scan_sheet(const Model& model, const Scan& scan, const std::string& layer,
                       std::span<const int64_t> channels, const ScanDrawing& drawing) {
  const ThreadScope threads(drawing.threads);
  const ScanSubject subject(model, scan, drawing);
  const LayerEvidence evidence(subject, scan.layer(layer));
  const std::vector<int64_t> strongest = evidence.strongest(drawing.channels);
  if (channels.empty() && strongest.empty()) fail("no channel of layer '{}' ever fires", layer);
  ScanSheet sheet = evidence.draw(channels.empty() ? strongest : channels, [](int64_t) {});
  if (!sheet.gaps.empty()) fail("{}", *sheet.gaps.begin());
  return figure_of(sheet.finish());
}

}  // namespace cnnscope
