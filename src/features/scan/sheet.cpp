#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/shape.h"
#include "core/text.h"
#include "features/scan/figures.h"
#include "render/page.h"
#include "render/raster.h"

namespace cnnscope {
namespace {

/// A small field is enlarged up to the first side, and a large one shrunk to the second.
constexpr int64_t kSmallTile = 48;
constexpr int64_t kLargeTile = 84;
constexpr int64_t kScanTileGap = 2;
constexpr Rgb kBetweenTiles{255, 255, 255};
/// The middle of a projection's scale, so that one cut off by the picture's edge has no seam.
constexpr Rgb kBlankTile{128, 128, 128};

Shape field_in_picture(const Scan& scan, const ScannedLayer& layer) {
  return {std::clamp<int64_t>(layer.field[0], 1, scan.size[0]),
          std::clamp<int64_t>(layer.field[1], 1, scan.size[1])};
}

void paste(const Picture& into, int64_t top, int64_t left, const Picture& part) {
  for (int64_t y = 0; y < part.height; ++y) {
    std::memcpy(into.row(top + y) + 3 * left, part.row(y), part.row_bytes());
  }
}

}  // namespace

std::span<const Hit> shown_hits(const ScannedLayer& layer, int64_t channel) {
  if (layer.is_dead(channel)) return {};
  const std::span<const Hit> hits = layer.hits(channel);
  const auto is_silent = [&](const Hit& hit) { return layer.rectified && hit.value <= 0; };
  return {hits.begin(), std::ranges::find_if(hits, is_silent)};
}

bool has_small_tiles(const Scan& scan, const ScannedLayer& layer) {
  return std::ranges::max(field_in_picture(scan, layer)) <= kSmallTile;
}

bool is_deep(const Scan& scan, const ScannedLayer& layer) {
  const bool sees_all = layer.field[0] >= scan.size[0] && layer.field[1] >= scan.size[1];
  return element_count(layer.extents) > 1 && (sees_all || !has_small_tiles(scan, layer));
}

ScanSheet::ScanSheet(const Scan& scan, const ScannedLayer& layer, std::span<const int64_t> channels,
                     std::string method)
    : scan_(scan), layer_(layer), method_(std::move(method)) {
  const Shape field = field_in_picture(scan, layer);
  const int64_t side = std::ranges::max(field);
  zoom_ = side <= kSmallTile ? std::floor(1.0 * (kSmallTile + 2) / side)
                             : std::min(1.0 * kLargeTile / side, 1.0);
  layout.tile_height = std::max<int64_t>(std::llround(field[0] * zoom_), 1);
  layout.tile_width = std::max<int64_t>(std::llround(field[1] * zoom_), 1);
  layout.tiles_across = std::llround(std::ceil(std::sqrt(scan.top)));
  layout.tile_gap = kScanTileGap;
  layout.channels.assign(channels.begin(), channels.end());
  layout.fields.resize(channels.size() * scan.top);

  const auto blank_block = [&] {
    const int64_t rows = ceil_div(scan.top, layout.tiles_across);
    return plain_picture(rows * (layout.tile_height + kScanTileGap) - kScanTileGap,
                         layout.tiles_across * (layout.tile_width + kScanTileGap) - kScanTileGap,
                         kBetweenTiles);
  };
  for (size_t i = 0; i < channels.size(); ++i) {
    patches_.push_back(blank_block());
    if (!method_.empty()) projections_.push_back(blank_block());
  }
}

Tensor ScanSheet::zoomed(const Tensor& values) const {
  const Shape& shape = values.shape();
  const Picture floats(shape[0], shape[1], shape[2], SampleType::float32);
  std::memcpy(floats.row(0), values.data(), values.size() * sizeof(float));
  // A large field is mostly cut off by the picture's edges, and what is left may fill the tile.
  const double fitting =
      std::min(1.0 * layout.tile_height / shape[0], 1.0 * layout.tile_width / shape[1]);
  const double zoom = is_deep(scan_, layer_) ? fitting : std::max(zoom_, std::min(fitting, 1.0));
  const auto scaled = [&](int64_t extent, int64_t most) {
    return std::clamp<int64_t>(std::llround(extent * zoom), 1, most);
  };
  return picture_values(floats, shape[2] < 3 ? 1 : 3, scaled(shape[0], layout.tile_height),
                        scaled(shape[1], layout.tile_width),
                        zoom < 1        ? "area"
                        : zoom == zoom_ ? "nearest"
                                        : "bilinear");
}

void ScanSheet::paint_tile(const Picture& block, size_t rank, const Picture& rgb) const {
  const int64_t top = rank / layout.tiles_across * (layout.tile_height + kScanTileGap);
  const int64_t left = rank % layout.tiles_across * (layout.tile_width + kScanTileGap);
  paste(block, top, left, plain_picture(layout.tile_height, layout.tile_width, kBlankTile));
  paste(block, top + (layout.tile_height - rgb.height) / 2,
        left + (layout.tile_width - rgb.width) / 2, rgb);
}

void ScanSheet::paint(size_t panel, size_t rank, const Evidence& evidence) {
  layout.fields[panel * scan_.top + rank] = evidence.field;
  if (evidence.patch.size() == 0) return;
  paint_tile(patches_[panel], rank, pixel_picture(zoomed(evidence.patch)));
  if (method_.empty()) return;
  // Shrinking cancels much of a projection, so its contrast is set afterwards.
  paint_tile(projections_[panel], rank, signed_picture(zoomed(evidence.projection)));
}

Canvas ScanSheet::finish() {
  constexpr int64_t kPairGap = 6;
  constexpr int64_t kPanelGap = 22;
  constexpr int64_t kCaption = 18;
  const int64_t count = std::ssize(patches_);
  const Picture& block = patches_.at(0);
  layout.projections = method_.empty() ? 0 : block.width + kPairGap;
  const int64_t width = layout.projections + block.width;
  const int64_t height = block.height + kCaption;
  const int64_t columns = std::clamp<int64_t>(
      std::bit_floor<uint64_t>(std::llround(std::sqrt(2.0 * count * height / width))), 1, count);

  PageText text{layer_.name};
  text.notes = {
      fmt::format("{} of {}", count, counted(std::ssize(layer_.channels), "channel")),
      fmt::format("the top {} of {}", scan_.top,
                  counted(scan_.data.count(ScanPicture::State::scanned), "picture")),
      fmt::format(
          "receptive field {}×{}{}", layer_.field[0], layer_.field[1],
          is_deep(scan_, layer_) && !method_.empty() ? ", cut to the part that counts" : ""),
      method_.empty() ? "patches" : fmt::format("patches, and their {} projections", method_)};
  if (!scan_.changes().empty()) text.notes.push_back(scan_.changes());
  Page page(text, colour_map("gray"), ceil_div(count, columns) * (height + kPanelGap / 2),
            columns * (width + kPanelGap) - kPanelGap);
  const std::vector<int64_t> class_sizes = scan_.data.class_sizes();
  layout.blocks.clear();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t left = page.left + i % columns * (width + kPanelGap);
    const int64_t top = page.top + i / columns * (height + kPanelGap / 2);
    layout.blocks.push_back({left, top + kCaption, block.width, block.height});
    page.canvas.picture(left, top + kCaption, patches_[i]);
    if (!method_.empty())
      page.canvas.picture(left + layout.projections, top + kCaption, projections_[i]);

    const int64_t channel = layout.channels[i];
    const ClassResponse response = layer_.response(channel, class_sizes);
    std::string detail = fmt::format("peak {:.3g}", layer_.channels[channel].highest);
    if (response.best >= 0) {
      detail += fmt::format("  ·  best mean: {} ({:.2f})", scan_.data.classes[response.best],
                            response.selectivity);
    }
    const TextLine number(std::to_string(channel), Font::label);
    page.canvas.text(left, top + kCaption - 5, number);
    page.canvas.text(left + number.width + 10, top + kCaption - 5,
                     {detail, Font::label, std::max<int64_t>(width - number.width - 10, 20)},
                     ink::kMuted);
  }
  layout.height = page.canvas.height();
  layout.width = page.canvas.width();
  return std::move(page.canvas);
}

}  // namespace cnnscope
