#include "features/diff/pairing.h"

#include <algorithm>
#include <cmath>

namespace cnnscope::diffing {
namespace {

/// Pooling and merging wear a real difference away little by little. An error that grows or falls
/// by this factor from one pair to the next has another cause.
constexpr double kJump = 10;
/// An error that was there before drifts by up to this factor over a few layers.
constexpr double kDrift = 3;

/// Whether `part` stands in `path` between slashes, or before a tensor's number.
bool is_part_of_path(const std::string& part, const std::string& path) {
  for (size_t at = path.find(part); at != std::string::npos; at = path.find(part, at + 1)) {
    const size_t end = at + part.size();
    const bool starts = at == 0 || path[at - 1] == '/';
    if (starts && (end == path.size() || path[end] == '/' || path[end] == ':')) return true;
  }
  return false;
}

/// By layer: the least error that a later pair jumps down to, up to the next convolution's.
std::vector<double> errors_after(const Trace& trace) {
  std::vector<double> next(trace.size(), kIncomparable);
  std::vector<double> after(trace.size(), kIncomparable);
  for (int i = trace.size() - 1; i >= 0; --i) {
    for (const int reader : trace[i].readers) {
      const TracedLayer& later = trace[reader];
      const bool is_telling = later.is_paired() && !later.values.is_constant;
      next[i] = std::min(next[i], is_telling ? later.error() : next[reader]);
      if (later.role.stage == trace[i].role.stage) after[i] = std::min(after[i], after[reader]);
    }
    const bool falls = trace[i].is_paired() && trace[i].error() > kJump * next[i];
    if (falls) after[i] = std::min(after[i], next[i]);
  }
  return after;
}

/// The error that reaches a layer through its sources, given that which reaches each of them.
double error_reaching(const Trace& trace, int layer, const std::vector<double>& before) {
  double largest = 0;
  for (const int source : trace[layer].sources) {
    largest = std::max(largest, trace[source].is_paired() ? trace[source].error() : before[source]);
  }
  return largest;
}

/// The error of the next pair, if only factors and offsets lead to it.
double error_once_folded(const Trace& trace, int layer) {
  while (trace[layer].role.is_foldable && !trace[layer].readers.empty()) {
    layer = trace[layer].readers[0];
    if (trace[layer].is_paired()) return trace[layer].error();
  }
  return kIncomparable;
}

}  // namespace

void Pairing::pin(const std::vector<Candidate>& chosen) {
  for (const auto& [i, j] : chosen) {
    join(i, j);
    a.layers[i].is_pinned = b.layers[j].is_pinned = true;
  }
}

void Pairing::join(int layer_a, int layer_b) {
  if (a[layer_a].is_pinned || b[layer_b].is_pinned) return;
  drop(layer_a);
  drop(b[layer_b].twin);
  a.layers[layer_a].twin = layer_b;
  b.layers[layer_b].twin = layer_a;
  a.layers[layer_a].discrepancy = b.layers[layer_b].discrepancy =
      measure(a[layer_a].values, b[layer_b].values);
}

void Pairing::drop(int layer_a) {
  if (layer_a < 0 || !a[layer_a].is_paired() || a[layer_a].is_pinned) return;
  b.layers[a[layer_a].twin].twin = -1;
  a.layers[layer_a].twin = -1;
}

std::vector<Candidate> Pairing::candidates(const KeysOf& keys_of) const {
  const auto keys_in = [&](const Trace& trace) {
    std::vector<Keys> keys(trace.size());
    for (int i = 0; i < trace.size(); ++i) keys[i] = keys_of(trace, i);
    return keys;
  };
  return candidates_by_key(keys_in(a), keys_in(b));
}

std::vector<Candidate> Pairing::ranked(const KeysOf& keys_of, const Score& score) const {
  std::vector<std::pair<double, Candidate>> costs;
  for (const auto& [i, j] : candidates(keys_of)) {
    if (const std::optional<double> points = score(a[i], b[j])) costs.push_back({-*points, {i, j}});
  }
  std::ranges::sort(costs);
  std::vector<Candidate> order(costs.size());
  std::ranges::transform(costs, order.begin(), [](const auto& entry) { return entry.second; });
  return order;
}

void Pairing::join_best(const KeysOf& keys_of, const Score& score) {
  const auto if_unpaired = [&](const Trace& trace, int layer) {
    return trace[layer].is_paired() ? Keys() : keys_of(trace, layer);
  };
  for (const auto& [i, j] : ranked(if_unpaired, score)) {
    if (!a[i].is_paired() && !b[j].is_paired()) join(i, j);
  }
}

size_t pair_key(const Trace& trace, int layer) {
  return trace[layer].is_paired() ? 1 + layer + trace[layer].twin : 0;
}

std::vector<double> errors_before(const Trace& trace) {
  std::vector<double> before(trace.size());
  for (int i = 0; i < trace.size(); ++i) before[i] = error_reaching(trace, i, before);
  return before;
}

std::vector<int> first_dependants(const Trace& trace,
                                  const std::function<bool(int source, int reader)>& test) {
  std::vector<int> first(trace.size(), trace.size());
  for (int i = trace.size() - 1; i >= 0; --i) {
    for (const int reader : trace[i].readers) {
      first[i] = std::min(first[i], test(i, reader) ? reader : first[reader]);
    }
  }
  return first;
}

std::vector<int> next_paired(const Trace& trace) {
  return first_dependants(trace, [&](int, int reader) { return trace[reader].is_paired(); });
}

int name_likeness(const std::string& a, const std::string& b) {
  if (a == b) return 2;
  return !a.empty() && !b.empty() && (is_part_of_path(a, b) || is_part_of_path(b, a)) ? 1 : 0;
}

double agreeing_digits(double error, double most) {
  return std::clamp(-std::log10(error), 0.0, most);
}

void pair_equal_values(Pairing& pairing, const Preference& preference) {
  const auto keys_of = [](const Trace& trace, int layer) { return trace[layer].values.keys(); };
  pairing.join_best(keys_of, [&](const TracedLayer& x, const TracedLayer& y) {
    const std::optional<Alignment> alignment = align_if_same(x.values, y.values);
    std::optional<double> points = alignment ? preference(x, y, *alignment) : std::nullopt;
    // Closeness only breaks ties.
    if (alignment && points) *points += 0.1 * agreeing_digits(alignment->error, kFloatDigits);
    return points;
  });
}

void drop_spurious(Pairing& pairing,
                   const std::function<bool(const TracedLayer&, const TracedLayer&)>& are_certain) {
  const Trace& trace = pairing.a;
  const std::vector<double> after = errors_after(trace);
  std::vector<double> before(trace.size());
  for (int i = 0; i < trace.size(); ++i) {
    before[i] = error_reaching(trace, i, before);
    const double error = trace[i].error();
    const bool jumps = trace[i].is_paired() && error > std::max(kJump * before[i], kSameValues);
    if (!jumps || are_certain(trace[i], pairing.b[trace[i].twin])) continue;
    const double as_before = std::max(kDrift * before[i], std::isfinite(error) ? 0 : kSameValues);
    const bool vanishes = after[i] <= as_before && error > kJump * after[i];
    // A small fault that comes just afterwards does not make this one real.
    const bool dwarfs_what_follows =
        std::isfinite(error) &&
        (error > kJump * kJump * after[i] || error > kJump * error_once_folded(trace, i));
    if (vanishes || dwarfs_what_follows) pairing.drop(i);
  }
}

}  // namespace cnnscope::diffing
