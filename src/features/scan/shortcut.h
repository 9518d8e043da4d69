#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "features/scan/evidence.h"
#include "features/scan/marks.h"

namespace cnnscope {

inline constexpr size_t kFewestMarked = 5;

/// How far from its usual place a mark may lie.
inline int64_t leeway(const Scan& scan) {
  return std::max<int64_t>(std::ranges::max(scan.size) / 10, 2);
}

/// A mark, and how far its place varies.
struct Lead {
  int32_t predicted;
  Mark mark;
  int64_t reach;
};

/// Marks that some pictures of one predicted class share, the likeliest first.
std::vector<Lead> find_leads(const ScanContext& context);

/// Tries a mark on the model, by taking it from pictures that are called `shortcut.predicted` and
/// giving it to others. If that changes answers, fills in the figures and the channels to zero, and
/// returns true. `box` covers the mark in all of them. Unless its place `is_fixed` it may be a
/// piece of the subject, and only covering it counts.
bool try_on_model(const ScanContext& context, const Box& box, bool is_fixed,
                  std::span<const Tensor> marked, std::span<const Tensor> others,
                  Shortcut& shortcut);

}  // namespace cnnscope
