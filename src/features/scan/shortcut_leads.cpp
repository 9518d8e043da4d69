// The first two steps of the search that shortcut.cpp describes.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <tuple>

#include "core/threads.h"
#include "features/scan/shortcut.h"

namespace cnnscope {
namespace {

constexpr size_t kMostHitsRead = 12;
/// Of the pictures that step 2 compares, in all: 18 suspects at 224x224.
constexpr int64_t kMostPixelsCompared = 11'000'000;

/// Those of a channel's hits that lie together, in pictures of one predicted class.
struct Suspect {
  struct Sighting {
    int32_t picture;
    int64_t y;
    int64_t x;
  };

  const ScannedLayer* layer = nullptr;
  int64_t stride = 0;
  /// The others are near the first.
  std::vector<Sighting> sightings = {};
  /// How many channels of this stride suspect the same place and class.
  int64_t votes = 0;
};

size_t most_comparisons(const Scan& scan) {
  return std::max<size_t>(kMostPixelsCompared / kMostHitsRead / element_count(scan.size), 8);
}

Suspect suspect_in(const Scan& scan, const ScannedLayer& layer, const Layout& layout,
                   int64_t channel) {
  std::span<const Hit> hits = shown_hits(layer, channel);
  hits = hits.first(std::min(hits.size(), kMostHitsRead));
  std::vector<Suspect::Sighting> all;
  for (const Hit& hit : hits) {
    const auto centre = [&](size_t axis, int64_t cell) {
      return static_cast<int64_t>(layout.to_input[axis](cell + 0.5));
    };
    all.push_back({hit.picture, centre(0, hit.position / layout.grid[1]),
                   centre(1, hit.position % layout.grid[1])});
  }
  Suspect suspect{&layer, std::llround(std::ceil(std::abs(layout.to_input[0].scale)))};
  const int64_t reach = std::max(suspect.stride, leeway(scan));
  for (const Suspect::Sighting& first : all) {
    std::vector<Suspect::Sighting> near = {first};
    std::ranges::copy_if(all, std::back_inserter(near), [&](const Suspect::Sighting& other) {
      return &other != &first && std::abs(other.y - first.y) <= reach &&
             std::abs(other.x - first.x) <= reach &&
             scan.data.pictures[other.picture].predicted ==
                 scan.data.pictures[first.picture].predicted;
    });
    if (near.size() > suspect.sightings.size()) suspect.sightings = std::move(near);
  }
  return suspect;
}

/// One for each class, stride and part of the picture, with those that most channels share first.
std::vector<Suspect> list_suspects(const ScanContext& context) {
  constexpr int64_t kPartsAcross = 5;
  const Scan& scan = context.scan;
  std::map<std::tuple<int32_t, int64_t, int64_t, int64_t>, Suspect> by_place;
  for (const ScannedLayer& layer : scan.layers) {
    const Layout& layout = context.layouts[&layer - scan.layers.data()];
    if (layout.grid.size() != 2 || layout.positions == 1) continue;
    for (int64_t c = 0; c < layout.channels; ++c) {
      const Suspect own = suspect_in(scan, layer, layout, c);
      if (own.sightings.size() < kFewestMarked) continue;
      const auto [picture, y, x] = own.sightings[0];
      const std::tuple place(scan.data.pictures[picture].predicted, own.stride,
                             y * kPartsAcross / scan.size[0], x * kPartsAcross / scan.size[1]);
      Suspect& known = by_place.try_emplace(place, own).first->second;
      if (own.sightings.size() >= known.sightings.size())
        known = {own.layer, own.stride, own.sightings, known.votes};
      ++known.votes;
    }
  }
  std::vector<Suspect> suspects;
  suspects.reserve(by_place.size());
  for (const auto& entry : by_place) suspects.push_back(entry.second);
  std::ranges::stable_sort(suspects, std::greater(), [](const Suspect& suspect) {
    return std::pair(suspect.sightings.size(), suspect.votes);
  });
  suspects.resize(std::min(suspects.size(), most_comparisons(scan)));
  return suspects;
}

/// Step 2: at the very same place, or else with the pictures shifted to match.
std::optional<Lead> lead_from(const ScanContext& context, const Suspect& suspect) {
  const Scan& scan = context.scan;
  const Suspect::Sighting& first = suspect.sightings[0];
  const int32_t predicted = scan.data.pictures[first.picture].predicted;
  const auto around = [&](int64_t radius) {
    return Box{Interval{first.y - radius, first.y + radius}.clipped(scan.size[0]),
               Interval{first.x - radius, first.x + radius}.clipped(scan.size[1])};
  };
  std::vector<ShiftedPicture> pictures;
  pictures.reserve(suspect.sightings.size());
  for (const Suspect::Sighting& each : suspect.sightings)
    pictures.push_back({context.pixels_of(each.picture)});
  const int64_t radius = std::ranges::max(suspect.layer->field) / 2;
  if (auto mark = shared_mark(pictures, around(radius + leeway(scan))))
    return Lead{predicted, *mark, 0};

  // The search grows with the square of the stride.
  if (suspect.stride > 8) return {};
  const Box window = around(std::min<int64_t>(leeway(scan) + 1, 12));
  const Mark patch{window, edges_in(pictures[0], window)};
  int64_t reach = 0;
  for (size_t i = 1; i < pictures.size(); ++i) {
    ShiftedPicture& picture = pictures[i];
    picture.down = suspect.sightings[i].y - first.y;
    picture.across = suspect.sightings[i].x - first.x;
    align_to(patch, picture, suspect.stride);
    reach = std::max({reach, std::abs(picture.down), std::abs(picture.across)});
  }
  const std::optional<Mark> mark = shared_mark(pictures, window);
  if (!mark) return {};
  return Lead{predicted, *mark, std::min(reach + 1, leeway(scan))};
}

/// A few pictures of each of the classes that are predicted most.
std::vector<std::vector<int32_t>> largest_classes(const Scan& scan) {
  std::map<int32_t, std::vector<int32_t>> by_class;
  for (int32_t i = 0; i < std::ssize(scan.data.pictures); ++i)
    by_class[scan.data.pictures[i].predicted].push_back(i);
  std::vector<std::vector<int32_t>> classes;
  for (const auto& [predicted, pictures] : by_class) {
    if (predicted >= 0 && pictures.size() >= kFewestMarked) classes.push_back(pictures);
  }
  std::ranges::stable_sort(classes, std::greater(), std::ranges::size);
  classes.resize(std::min(classes.size(), most_comparisons(scan)));
  for (std::vector<int32_t>& pictures : classes) pictures = spread_sample(pictures, kMostHitsRead);
  return classes;
}

std::optional<Lead> lead_from(const ScanContext& context, std::span<const int32_t> of_class) {
  std::vector<ShiftedPicture> pictures;
  pictures.reserve(of_class.size());
  for (const int32_t number : of_class) pictures.push_back({context.pixels_of(number)});
  const std::optional<Mark> mark = shared_mark(pictures, Box(2, Interval::all()));
  if (!mark) return {};
  return Lead{context.scan.data.pictures[of_class[0]].predicted, *mark, 0};
}

}  // namespace

std::vector<Lead> find_leads(const ScanContext& context) {
  const std::vector<Suspect> suspects = list_suspects(context);
  const std::vector<std::vector<int32_t>> classes = largest_classes(context.scan);
  std::vector<std::optional<Lead>> found(suspects.size() + classes.size());
  parallel_for(std::ssize(found), [&](int64_t i) {
    found[i] = i < std::ssize(suspects) ? lead_from(context, suspects[i])
                                        : lead_from(context, classes[i - suspects.size()]);
  });
  std::vector<Lead> leads;
  for (const std::optional<Lead>& lead : found) {
    if (!lead) continue;
    const Lead& own = *lead;
    const auto is_same = [&](const Lead& other) {
      return other.predicted == own.predicted && other.reach == own.reach &&
             other.mark.box == own.mark.box;
    };
    if (std::ranges::none_of(leads, is_same)) leads.push_back(own);
  }
  return leads;
}

}  // namespace cnnscope
