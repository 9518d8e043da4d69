#include "features/diff/candidates.h"

#include <algorithm>
#include <cstdint>
#include <set>
#include <unordered_map>

namespace cnnscope::diffing {
namespace {

using Groups = std::unordered_map<size_t, std::vector<int>>;

Groups grouped(const std::vector<Keys>& keys) {
  Groups groups;
  for (int i = 0; i < std::ssize(keys); ++i) {
    for (const size_t key : std::set(keys[i].begin(), keys[i].end())) groups[key].push_back(i);
  }
  return groups;
}

}  // namespace

std::vector<Candidate> candidates_by_key(const std::vector<Keys>& a, const std::vector<Keys>& b) {
  Groups of_b = grouped(b);
  std::vector<std::vector<int>> partners(a.size());
  for (const auto& [key, ours] : grouped(a)) {
    const std::vector<int>& theirs = of_b[key];
    const int64_t count = std::ssize(theirs);
    // The radius counts in the smaller group, so that every item of the larger is reached.
    const int64_t radius = kSearchRadius * std::max(count, std::ssize(ours)) / std::ssize(ours);
    for (int64_t place = 0; place < std::ssize(ours); ++place) {
      for (const int64_t centre : std::set{place, place * count / std::ssize(ours)}) {
        if (centre >= count) continue;
        std::copy(theirs.begin() + std::max<int64_t>(centre - radius, 0),
                  theirs.begin() + std::min(centre + radius + 1, count),
                  std::back_inserter(partners[ours[place]]));
      }
    }
  }
  std::vector<Candidate> candidates;
  for (int i = 0; i < std::ssize(a); ++i) {
    std::ranges::sort(partners[i]);
    partners[i].erase(std::unique(partners[i].begin(), partners[i].end()), partners[i].end());
    for (const int j : partners[i]) candidates.emplace_back(i, j);
  }
  return candidates;
}

}  // namespace cnnscope::diffing
