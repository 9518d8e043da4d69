// Looks for a mark that decides a class, in four steps that each cost more and are needed less.
//
// 1. The top lists show channels that peak at nearly one place, in pictures of one predicted class.
// 2. Those pictures must share a mark there.
// 3. So must a fair sample of the class, since a channel's best pictures are alike in any case,
//    while the other classes mostly lack it.
// 4. Covering it, or pasting it on other pictures, must change the model's answers.
//
// It reads only what merging keeps exact, so parts give the same result as one pass.
#include "features/scan/shortcut.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "cnnscope/interrupt.h"
#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "model/backdrop.h"

namespace cnnscope {
namespace {

constexpr size_t kFewestMarked = 5;
constexpr size_t kMostHitsRead = 12;
constexpr size_t kSampleOfClass = 48;
constexpr size_t kSampleOfOthers = 24;
constexpr size_t kMostTried = 12;
/// Of the pictures that step 2 compares, in all: 24 suspects at 224x224.
constexpr int64_t kMostPixelsCompared = 11'000'000;

/// Those of a channel's hits that lie together, in pictures of one predicted class.
struct Suspect {
  struct Sighting {
    int32_t picture;
    int64_t y;
    int64_t x;
  };

  const ScannedLayer* layer;
  int64_t stride;
  /// The others are near the first.
  std::vector<Sighting> sightings = {};
  /// How many channels of this stride suspect the same place and class.
  int64_t votes = 0;
};

/// How far from its usual place a mark may lie.
int64_t leeway(const Scan& scan) { return std::max<int64_t>(std::ranges::max(scan.size) / 10, 2); }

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
  const auto most = static_cast<size_t>(kMostPixelsCompared / 9 / element_count(scan.size));
  if (suspects.size() > std::max<size_t>(most, 8))
    suspects.erase(suspects.begin() + std::max<ptrdiff_t>(most, 8), suspects.end());
  return suspects;
}

/// A mark, and how far its place varies.
struct Lead {
  int32_t predicted;
  Mark mark;
  int64_t reach;
};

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
  // A subject that is roughly centred has corners that match too.
  const auto is_central = [&](size_t axis) {
    return 3 * mark->box[axis].last > scan.size[axis] &&
           3 * mark->box[axis].first < 2 * scan.size[axis];
  };
  if (!mark || (is_central(0) && is_central(1))) return {};
  return Lead{predicted, *mark, std::min(reach + 1, leeway(scan))};
}

struct SampledPicture {
  int32_t number = 0;
  ShiftedPicture shifted = {};
  Shape own_size = {};
  bool is_marked = false;
};

std::vector<SampledPicture> sample_for(const ScanContext& context, const Lead& lead,
                                       bool of_class) {
  std::vector<SampledPicture> all;
  const std::vector<ScanPicture>& pictures = context.scan.data.pictures;
  for (int32_t i = 0; i < std::ssize(pictures); ++i) {
    if (pictures[i].predicted >= 0 && (pictures[i].predicted == lead.predicted) == of_class)
      all.push_back({i});
  }
  all = spread_sample(all, of_class ? kSampleOfClass : kSampleOfOthers);
  parallel_for(std::ssize(all), [&](int64_t i) {
    all[i].shifted = {context.pixels_of(all[i].number, &all[i].own_size)};
    all[i].is_marked = align_to(lead.mark, all[i].shifted, lead.reach);
  });
  return all;
}

std::vector<SampledPicture> those_marked(std::vector<SampledPicture> sample) {
  std::erase_if(sample, std::not_fn(&SampledPicture::is_marked));
  return sample;
}

/// Covers the mark wherever it was seen, with the halo that resampling and compression leave.
Box box_over(const Mark& mark, std::span<const SampledPicture> marked, const Shape& size) {
  Box box(2);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t halo = size[axis] / 64;
    Interval& side = box[axis];
    for (const SampledPicture& picture : marked) {
      const int64_t shift = axis == 0 ? picture.shifted.down : picture.shifted.across;
      side = side.joined({mark.box[axis].first + shift - halo, mark.box[axis].last + shift + halo});
    }
    // A mark has no edge where it meets the picture's.
    side = {side.first <= 1 ? 0 : side.first,
            side.last >= size[axis] - 2 ? size[axis] - 1 : side.last};
  }
  return box;
}

/// The box in the pixels of the pictures' commonest size.
void place_in_pictures(const InputFeed& input, const Box& box,
                       std::span<const SampledPicture> marked, Shortcut& shortcut) {
  std::map<Shape, int> sizes;
  for (const SampledPicture& picture : marked) ++sizes[picture.own_size];
  const Shape& size =
      std::ranges::max_element(sizes, {}, [](const auto& entry) { return entry.second; })->first;
  const Region region = region_in({{box[0].first, box[1].first}, {box[0].size(), box[1].size()}},
                                  input.to_picture(size), size);
  shortcut.mask = {region.first[1], region.first[0], region.first[1] + region.size[1],
                   region.first[0] + region.size[0]};
  shortcut.picture_size = size;
  shortcut.sizes_differ = sizes.size() > 1;
}

/// Steps 3 and 4.
std::optional<Shortcut> follow_lead(const ScanContext& context, const Lead& lead) {
  const std::vector<SampledPicture> sample = sample_for(context, lead, true);
  std::vector<SampledPicture> marked = those_marked(sample);
  // Of things that lie anywhere, some are near any one place.
  if (marked.size() < kFewestMarked || (lead.reach > 0 && 2 * marked.size() < sample.size()))
    return {};
  std::vector<ShiftedPicture> shifted;
  shifted.reserve(marked.size());
  for (const SampledPicture& picture : marked) shifted.push_back(picture.shifted);
  const std::optional<Mark> mark = shared_mark(shifted, lead.mark.box);
  if (!mark) return {};

  // A channel's best pictures may show only one of the places where it lies.
  Lead whole{lead.predicted, *mark, std::min<int64_t>(2 * leeway(context.scan), 10)};
  std::vector<SampledPicture> more;
  if (10 * marked.size() < 9 * sample.size()) more = those_marked(sample_for(context, whole, true));
  if (4 * more.size() > 4 * marked.size() + sample.size()) {
    marked = std::move(more);
  } else {
    whole.reach = lead.reach;
  }
  std::vector<SampledPicture> others = sample_for(context, whole, false);
  Shortcut shortcut{.predicted = lead.predicted,
                    .sampled = std::ssize(sample),
                    .marked = std::ssize(marked),
                    .others_sampled = std::ssize(others)};
  shortcut.others_marked =
      static_cast<int64_t>(std::erase_if(others, std::mem_fn(&SampledPicture::is_marked)));
  if (others.empty() ||
      2 * shortcut.others_marked * shortcut.sampled > shortcut.marked * shortcut.others_sampled)
    return {};

  const Box box = box_over(*mark, marked, context.scan.size);
  place_in_pictures(context.feed.main_input(), box, marked, shortcut);
  shortcut.box = {box[0].first, box[1].first, box[0].size(), box[1].size()};
  marked = spread_sample(marked, kMostTried);
  others = spread_sample(others, kMostTried);
  std::vector<Tensor> with;
  std::vector<Tensor> without;
  for (size_t i = 0; i < std::min(marked.size(), others.size()); ++i) {
    shortcut.pictures.push_back(marked[i].number);
    with.push_back(marked[i].shifted.pixels);
    without.push_back(others[i].shifted.pixels);
  }
  if (!try_on_model(context, box, lead.reach == 0, with, without, shortcut)) return {};
  return shortcut;
}

}  // namespace

std::vector<Note> find_shortcuts(const Model& model, Scan& scan, int threads) {
  if (scan.has_sought_shortcuts || !scan.classifier.exists()) return {};
  if (scan.top < static_cast<int64_t>(kFewestMarked)) {
    return {
        {fmt::format("shortcuts are not sought, as {} is below {}", option("top"), kFewestMarked)}};
  }
  const ThreadScope scope(threads);
  const ScanContext context(model, scan, {});
  const std::vector<Suspect> suspects = list_suspects(context);
  std::vector<std::optional<Lead>> leads(suspects.size());
  std::vector<Shortcut> found;
  try {
    parallel_for(std::ssize(leads), [&](int64_t i) { leads[i] = lead_from(context, suspects[i]); });
    std::vector<const Lead*> followed;
    for (const std::optional<Lead>& lead : leads) {
      const auto is_same = [&](const Lead* other) {
        return other->predicted == lead->predicted && other->reach == lead->reach &&
               other->mark.box == lead->mark.box;
      };
      if (!lead || std::ranges::count(found, lead->predicted, &Shortcut::predicted) > 0 ||
          std::ranges::any_of(followed, is_same)) {
        continue;
      }
      followed.push_back(&*lead);
      if (auto shortcut = follow_lead(context, *lead)) found.push_back(std::move(*shortcut));
    }
  } catch (const Error& error) {
    InterruptScope::poll();
    return {{fmt::format("shortcuts could not be sought: {}", error.what()), Note::Kind::warning}};
  }
  scan.shortcuts = std::move(found);
  scan.has_sought_shortcuts = true;
  return {};
}

}  // namespace cnnscope
