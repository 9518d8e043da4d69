// Pairs layers with arrays, which have no graph: by their values, their names, and their order.
#include <algorithm>
#include <map>

#include "features/diff/pairing.h"

namespace cnnscope::diffing {
namespace {

bool is_name_for_input(const std::string& name) {
  return name == "input" || name == "inputs" || name == "x";
}

/// The whole name, each part of its path, and one more key that all inputs share.
Keys keys_of_name(const Trace& trace, int layer) {
  const std::string& name = trace[layer].info.name;
  const std::hash<std::string> hash;
  Keys keys = {hash(name)};
  if (trace[layer].is_input || is_name_for_input(name)) keys.push_back(hash("input"));
  for (size_t start = 0, end = 0; start < name.size(); start = end + 1) {
    end = std::min(name.find_first_of("/:", start), name.size());
    keys.push_back(hash(name.substr(start, end - start)));
  }
  return keys;
}

int likeness_to_array(const TracedLayer& layer, const TracedLayer& array) {
  const bool both_inputs = layer.is_input && is_name_for_input(array.info.name);
  return std::max(name_likeness(layer.info.name, array.info.name), both_inputs ? 1 : 0);
}

/// How far along its trace a layer is, from 0 to 1.
double depth_in(const Trace& trace, const TracedLayer& layer) {
  return static_cast<double>(&layer - trace.layers.data()) / trace.size();
}

/// Whether the two have the same channels and other sizes, as another padding gives.
bool are_resized_maps(const TracedLayer& layer, const TracedLayer& array) {
  const Shape& ours = layer.values.orders[0].extents;
  return std::ranges::any_of(array.values.orders, [&](const AxisOrder& order) {
    const Shape& theirs = order.extents;
    return ours.size() > 1 && ours.size() == theirs.size() && ours.back() == theirs.back();
  });
}

/// Automatic names, such as conv2d_7, may belong to other layers than they do in the model. The
/// arrays that were paired by their values vote on it.
bool names_mislead(const Pairing& pairing, const std::vector<Candidate>& namesakes) {
  std::map<int, int> votes;
  for (const auto& [i, j] : namesakes) {
    const TracedLayer& array = pairing.b[j];
    if (!array.is_paired() || name_likeness(pairing.a[i].info.name, array.info.name) == 0) continue;
    votes.emplace(j, name_likeness(pairing.a[array.twin].info.name, array.info.name) > 0 ? 1 : -1);
    // An output that holds an earlier layer's values is a fault, and says nothing of the names.
    const bool names_output = pairing.a[i].is_output && pairing.a[i].info.name == array.info.name;
    if (names_output) votes[j] = std::max(votes[j], 0);
  }
  int balance = 0;
  for (const auto& [array, vote] : votes) balance += vote;
  return balance < 0;
}

void pair_like_names(Pairing& pairing) {
  pairing.join_best(
      keys_of_name, [&](const TracedLayer& x, const TracedLayer& y) -> std::optional<double> {
        const int likeness = likeness_to_array(x, y);
        if (likeness == 0) return {};
        const Alignment alignment = align(x.values, y.values);
        const bool same_name = x.info.name == y.info.name;
        if (!same_name && !alignment.comparable() && !are_resized_maps(x, y)) return {};
        // The name outweighs all else. Of the tensors inside one layer, the last is its result.
        return 8 * likeness + alignment.comparable() +
               agreeing_digits(alignment.error, kTellingDigits) + 0.5 * depth_in(pairing.b, y);
      });
}

/// What a pair is worth when only order is left to go by. Any that can be compared is worth having,
/// and the layers that a runtime is least likely to record are worth least.
double worth_in_order(const TracedLayer& x, const TracedLayer& y) {
  const Alignment alignment = align(x.values, y.values);
  if (!alignment.comparable())
    return !x.role.is_alias && !x.is_input && are_resized_maps(x, y) ? 0.5 : 0;
  return 1 + 2 * agreeing_digits(alignment.error, kTellingDigits) + 0.5 * alignment.same_shape +
         0.5 * (x.values.has_negatives == y.values.has_negatives) - 0.3 * x.role.is_foldable -
         0.6 * x.role.is_alias - 0.8 * x.is_input;
}

/// Takes the sequence of pairs, in the order of both traces, that is worth most.
void pair_in_order(Pairing& pairing) {
  // Ten times the most that a new pair is worth, so that the sequence keeps to the pairs so far.
  constexpr double kWorthOfPair = 100;
  // An unpaired layer's twin is near its own place, counted from the start or from the last pair.
  size_t last_pair = 0;
  std::vector<Candidate> order = pairing.candidates([&](const Trace& trace, int layer) {
    if (layer == 0) last_pair = 0;
    if (trace[layer].is_paired()) last_pair = pair_key(trace, layer);
    return trace[layer].is_paired() ? Keys{~last_pair} : Keys{0, last_pair};
  });
  // By array: the most that a sequence from there on is worth, among the layers seen so far. It is
  // kept only where it steps up.
  std::map<int, double> best = {{pairing.b.size(), 0}};
  std::vector<std::pair<double, Candidate>> starts;
  const auto upwards = [](const Candidate& pair) { return std::pair(-pair.first, pair.second); };
  std::ranges::sort(order, {}, upwards);
  for (const auto& [i, j] : order) {
    const bool are_free = !pairing.a[i].is_paired() && !pairing.b[j].is_paired();
    const double worth = are_free                 ? worth_in_order(pairing.a[i], pairing.b[j])
                         : pairing.a[i].twin == j ? kWorthOfPair
                                                  : 0;
    if (worth <= 0) continue;
    const double total = best.upper_bound(j)->second + worth;
    starts.push_back({-total, {i, j}});
    if (total <= best.lower_bound(j)->second) continue;
    const auto step = best.insert_or_assign(j, total).first;
    while (step != best.begin() && std::prev(step)->second <= total) best.erase(std::prev(step));
  }
  std::ranges::sort(starts);
  Candidate last = {-1, -1};
  for (const auto& [cost, pair] : starts) {
    const auto [i, j] = pair;
    if (i <= last.first || j <= last.second) continue;
    if (!pairing.a[i].is_paired()) pairing.join(i, j);
    last = pair;
  }
}

}  // namespace

void pair_with_recording(Pairing& pairing) {
  pair_equal_values(
      pairing, [&](const TracedLayer& x, const TracedLayer& y, const Alignment& alignment) {
        // Each term only breaks the ties of those before it.
        return 8 * likeness_to_array(x, y) + 4 * alignment.same_shape - x.role.is_alias -
               0.01 * std::abs(depth_in(pairing.a, x) - depth_in(pairing.b, y));
      });
  const std::vector<Candidate> namesakes = pairing.candidates(keys_of_name);
  const bool trusts_names = !names_mislead(pairing, namesakes);
  if (trusts_names) pair_like_names(pairing);
  pair_in_order(pairing);
  const auto are_certain = [&](const TracedLayer& x, const TracedLayer& y) {
    return trusts_names && x.info.name == y.info.name;
  };
  drop_spurious(pairing, are_certain);
  // An output that lost its last step holds an earlier layer's values, and must not pass as those.
  for (const auto& [i, j] : namesakes) {
    const bool is_hidden_output = pairing.a[i].is_output && !pairing.a[i].is_paired();
    if (is_hidden_output && are_certain(pairing.a[i], pairing.b[j])) pairing.join(i, j);
  }
}

}  // namespace cnnscope::diffing
