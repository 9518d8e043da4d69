// Looks for a mark that decides a class, in four steps that each cost more and are needed less.
//
// 1. The top lists show channels that peak at nearly one place, in pictures of one predicted class.
// 2. Those pictures must share a mark there. As the subject may outshine a mark in every channel, a
//    few pictures of each class are also compared as a whole.
// 3. So must a fair sample of the class, since a channel's best pictures are alike in any case,
//    while the other classes mostly lack it.
// 4. Covering it, or pasting it on other pictures, must change the model's answers.
//
// It reads only what merging keeps exact, so parts give the same result as one pass.
#include "features/scan/shortcut.h"

#include <algorithm>
#include <functional>
#include <map>

#include "cnnscope/interrupt.h"
#include "core/error.h"
#include "core/threads.h"
#include "model/backdrop.h"

namespace cnnscope {
namespace {

constexpr size_t kSampleOfClass = 48;
constexpr size_t kSampleOfOthers = 24;
constexpr size_t kMostTried = 12;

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
  const bool is_usual = 3 * marked.size() >= 2 * sample.size();
  if (!mark || (mark->is_slight && (lead.reach > 0 || !is_usual))) return {};

  // A channel's best pictures may show only one of the places where it lies.
  Lead whole{lead.predicted, *mark, std::min<int64_t>(2 * leeway(context.scan), 10)};
  std::vector<SampledPicture> more;
  if (4 * marked.size() < 3 * sample.size()) more = those_marked(sample_for(context, whole, true));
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

  const Shape& size = context.scan.size;
  Box box = box_over(*mark, marked, size);
  // A subject that is roughly centred has corners that match too, once they are shifted.
  const auto is_central = [&](size_t axis) {
    return 3 * box[axis].last > size[axis] && 3 * box[axis].first < 2 * size[axis];
  };
  if (lead.reach > 0 && is_central(0) && is_central(1)) return {};

  marked = spread_sample(marked, kMostTried);
  others = spread_sample(others, kMostTried);
  std::vector<Tensor> with;
  std::vector<Tensor> without;
  for (size_t i = 0; i < std::min(marked.size(), others.size()); ++i) {
    shortcut.pictures.push_back(marked[i].number);
    with.push_back(marked[i].shifted.pixels);
    without.push_back(others[i].shifted.pixels);
  }
  box = grown_over_fill(box, with, without);
  place_in_pictures(context.feed.main_input(), box, marked, shortcut);
  shortcut.box = {box[0].first, box[1].first, box[0].size(), box[1].size()};
  if (!try_on_model(context, box, lead.reach == 0, with, without, shortcut)) return {};
  return shortcut;
}

}  // namespace

std::vector<Note> find_shortcuts(const Model& model, Scan& scan, int threads) {
  if (scan.has_sought_shortcuts || !scan.classifier.exists()) return {};

  const ThreadScope scope(threads);
  const ScanContext context(model, scan, {});

  std::vector<Shortcut> found;
  try {
    const std::vector<Lead> leads = find_leads(context);
    for (const Lead& lead : leads) {
      if (std::ranges::count(found, lead.predicted, &Shortcut::predicted) > 0) continue;
      if (auto shortcut = follow_lead(context, lead)) found.push_back(std::move(*shortcut));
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
