// The viewer's answers about a whole layer: its maps and its kernels.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.h"
#include "features/viewer/inputs.h"
#include "features/viewer/packet.h"
#include "features/viewer/run.h"
#include "graph/kinds.h"
#include "render/slices.h"

namespace cnnscope {
namespace {

constexpr int64_t kFewestChannels = 8;
/// The number, range, strength, sparsity and kind that go with each channel.
constexpr int64_t kBytesPerChannel = 21;
/// A filter is shown on this many weights at most: those of its first inputs.
constexpr int64_t kFilterWeights = 256;

}  // namespace

Thinning::Thinning(const Shape& extents, int64_t all_channels, const Allowance& allowance) {
  const int64_t width = extents.empty() ? 1 : extents.back();
  const int64_t height = extents.size() < 2 ? 1 : extents.end()[-2];
  // A long, thin map is allowed the positions of a square one.
  const auto positions = [&] { return ceil_div(height, step) * ceil_div(width, step); };
  step = 1;
  while (positions() > allowance.side * allowance.side) ++step;
  const int64_t each = positions() + kBytesPerChannel;
  channels = std::min(all_channels, std::max(kFewestChannels, allowance.bytes / each));
  bytes = channels * each;
}

bool ViewerRun::has_kernels(int64_t layer) const {
  const Graph& graph = *feed().graph;
  const std::optional<ValueId> user = kernel_user(graph, layer_at(layer));
  return user && graph[graph[*user].inputs[1]].shape.size() > 2;
}

std::string ViewerRun::picture(int64_t slice) const {
  Packet packet;
  return packet.finish(add_input(packet, backdrop_, slice));
}

std::string ViewerRun::maps(const LayerValues& layer, std::optional<int64_t> slice,
                            const Allowance& allowance) const {
  Packet packet;
  return packet.finish(add_maps(packet, layer, slice, allowance));
}

nlohmann::json ViewerRun::add_maps(Packet& packet, const LayerValues& layer,
                                   std::optional<int64_t> slice, const Allowance& allowance) const {
  if (layer.stored.size() == 0) fail("layer '{}' has no values", layer.name);
  const Layout layout = layout_of(layer_at(layer.index).view);
  const Slices slices(layout, layer);
  const int64_t shown = std::clamp<int64_t>(slice.value_or(slices.count / 2), 0, slices.count - 1);
  const LayerStatistics statistics = measure_channels(slices.values);
  const Distribution distribution = measure_distribution(slices.values, statistics);
  const Thinning thinning(layout.extents, layout.channels, allowance);
  const Tiles tiles =
      make_tiles(slices[shown], strongest_channels(statistics, thinning.channels), thinning.step);
  std::vector<float> strength;
  std::vector<float> sparsity;
  std::string kinds;
  for (const int32_t channel : tiles.channels) {
    strength.push_back(channel_strength(statistics.channels[channel]));
    sparsity.push_back(distribution.sparsity[channel]);
    kinds.push_back(static_cast<char>(statistics.channels[channel].kind));
  }
  return {{"tiles", packet.add(tiles)},
          {"strength", packet.add(strength)},
          {"sparsity", packet.add(sparsity)},
          {"kinds", packet.add(kinds)},
          {"faults", describe_faults(layout, statistics)},
          {"histogram", distribution.histogram},
          {"lowest", statistics.lowest},
          {"highest", statistics.highest},
          {"slice", shown},
          {"slices", slices.count}};
}

std::optional<std::string> ViewerRun::kernels(int64_t layer, int64_t most_bytes) const {
  if (!has_kernels(layer)) return std::nullopt;
  const Filters found = filters(job_, static_cast<int>(layer)).value_or(Filters());
  const Shape& shape = found.kernel.shape();
  const int64_t inputs = shape.end()[-2];
  const int64_t outputs = shape.back();
  Shape merged(shape.begin(), shape.end() - 1);
  merged.back() *= outputs;
  const Tensor plane = Slices(found.kernel.reshaped(merged)).middle();
  const int64_t taps = plane.shape()[0] * plane.shape()[1];
  const auto side = static_cast<int64_t>(std::sqrt(std::max<int64_t>(kFilterWeights / taps, 4)));
  const int64_t kept_inputs = std::min(inputs, side * side);
  const int64_t kept = std::min(
      outputs, std::max(kFewestChannels, most_bytes / (taps * kept_inputs + kBytesPerChannel)));

  // Each filter becomes a map with a row for each tap and a column for each input.
  Tensor rows({taps, kept_inputs, kept});
  for (int64_t row = 0; row < taps * kept_inputs; ++row) {
    const int64_t input = row % kept_inputs;
    const int64_t from = row / kept_inputs * inputs + (found.bgr ? inputs - 1 - input : input);
    std::copy_n(plane.data() + from * outputs, kept, rows.data() + row * kept);
  }
  std::vector<int32_t> numbers(kept);
  std::iota(numbers.begin(), numbers.end(), 0);
  Packet packet;
  return packet.finish({{"tiles", packet.add(make_tiles(rows, numbers))},
                        {"size", Shape(shape.begin(), shape.end() - 2)},
                        {"inputs", inputs},
                        {"outputs", outputs},
                        {"inColour", found.in_colour}});
}

}  // namespace cnnscope
