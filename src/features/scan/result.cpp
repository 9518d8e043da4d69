// What follows directly from a scan's tallies.
#include "cnnscope/scan_result.h"

#include <fmt/ranges.h>
#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "model/layout.h"
#include "model/read_input.h"
#include "model/statistics.h"

namespace cnnscope {

int64_t DataSet::count(ScanPicture::State state) const {
  return std::ranges::count(pictures, state, &ScanPicture::state);
}

std::vector<int64_t> DataSet::class_sizes() const {
  std::vector<int64_t> sizes(classes.size());
  for (const ScanPicture& picture : pictures) {
    if (picture.state == ScanPicture::State::scanned && picture.label >= 0) ++sizes[picture.label];
  }
  return sizes;
}

std::span<const Hit> ScannedLayer::hits(int64_t channel) const {
  const size_t length = top.size() / channels.size();
  const std::span list = std::span(top).subspan(channel * length, length);
  return {list.begin(), std::ranges::find(list, -1, &Hit::picture)};
}

Shape ScannedLayer::position(const Hit& hit) const {
  return Layout::position_in(extents, hit.position);
}

bool ScannedLayer::is_dead(int64_t channel) const {
  const ChannelTally& tally = channels[channel];
  if (tally.count > 0 && !tally.fires() && (rectified || tally.zeros == tally.count)) return true;
  return ChannelJudge(channels).kind_of(tally) == ChannelStatistics::Kind::dead;
}

ClassResponse ScannedLayer::response(int64_t channel, std::span<const int64_t> class_sizes) const {
  ClassResponse result{std::vector<double>(class_sizes.size(), NAN)};
  std::vector<double>& means = result.means;
  int64_t best = -1;
  int64_t present = 0;
  double total = 0;
  for (int64_t k = 0; k < std::ssize(means); ++k) {
    if (class_sizes[k] == 0) continue;
    means[k] = class_sums[k * channels.size() + channel] / static_cast<double>(class_sizes[k]);
    if (best < 0 || means[k] > means[best]) best = k;
    total += means[k];
    ++present;
  }
  if (present < 2 || std::isnan(total)) return result;
  const double floor = std::min(channels[channel].lowest, 0.F);
  const double rest = (total - means[best]) / static_cast<double>(present - 1);
  const bool differs = means[best] > rest && channels[channel].lowest < channels[channel].highest;
  result.best = differs ? best : -1;
  result.selectivity =
      differs ? std::min((means[best] - rest) / (means[best] + rest - 2 * floor), 1.0) : 0;
  return result;
}

const ScannedLayer& Scan::layer(const std::string& name) const {
  std::vector<std::string> names;
  for (const ScannedLayer& known : layers) {
    if (known.name == name) return known;
    names.push_back(known.name);
  }
  fail<UsageError>("the scan has no layer '{}'{}", name, suggestion(name, names));
}

std::vector<Note> Scan::pixel_notes() const {
  if (pixel_changes.empty()) return {};
  return {pixels_note("", pixel_changes)};
}

std::string Scan::changes() const {
  std::vector<std::string> parts;
  parts.reserve(zero.size() + masks.size());
  for (const auto& [name, channels] : zero) {
    parts.push_back(fmt::format("'{}{}{}' at zero", name, channels.empty() ? "" : ":",
                                fmt::join(channels, ",")));
  }
  for (const auto& mask : masks) parts.push_back(fmt::format("{:g} masked", fmt::join(mask, ",")));
  return fmt::format("{}", fmt::join(parts, " and "));
}

void Scan::require_pictures() const {
  if (data.count(ScanPicture::State::scanned) > 0) return;
  const ScanPicture& first = data.pictures.at(0);
  if (first.failure.empty()) fail("no picture has been scanned yet");
  fail("none of the {} pictures can be read. {}: {}", data.pictures.size(), data.path(0).string(),
       first.failure);
}

}  // namespace cnnscope
