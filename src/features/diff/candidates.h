#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace cnnscope::diffing {

/// Two items are compared only if they share a key, such as a shape or a part of a name.
using Keys = std::vector<size_t>;
/// Indices into A and into B.
using Candidate = std::pair<int, int>;

/// Among the items that share a key, each is compared only with those this near to its own place,
/// counted from the start or in proportion. That keeps the time linear in the layers, and is more
/// than the branches that exporters reorder have of one key.
inline constexpr int kSearchRadius = 64;

/// In ascending order.
std::vector<Candidate> candidates_by_key(const std::vector<Keys>& a, const std::vector<Keys>& b);

}  // namespace cnnscope::diffing
