#include "features/diff/pairing.h"

#include <algorithm>
#include <cmath>

namespace cnnscope::diffing {
namespace {

/// Whether `part` stands in `path` between slashes, or before a tensor's number.
bool is_part_of_path(const std::string& part, const std::string& path) {
  for (size_t at = path.find(part); at != std::string::npos; at = path.find(part, at + 1)) {
    const size_t end = at + part.size();
    if ((at == 0 || path[at - 1] == '/') &&
        (end == path.size() || path[end] == '/' || path[end] == ':')) {
      return true;
    }
  }
  return false;
}

/// By layer of A: the least error that a later pair falls to in one step, up to the next
/// convolution's. Pooling and merging only wear a real difference away little by little.
std::vector<double> errors_after(const Pairing& pairing) {
  const Side& side = pairing.a;
  std::vector<double> next(side.size(), kIncomparable);
  std::vector<double> after(side.size(), kIncomparable);
  for (int i = side.size() - 1; i >= 0; --i) {
    for (const int reader : side[i].readers) {
      const bool tells = pairing.twin_of_a[reader] >= 0 && !side[reader].values.is_flat;
      next[i] = std::min(next[i], tells ? pairing.error(reader) : next[reader]);
      if (side[reader].role.stage == side[i].role.stage)
        after[i] = std::min(after[i], after[reader]);
    }
    if (pairing.twin_of_a[i] >= 0 && pairing.error(i) > 10 * next[i])
      after[i] = std::min(after[i], next[i]);
  }
  return after;
}

/// The error that reaches a layer through its sources, given that which reaches each of them.
double error_reaching(const Pairing& pairing, int layer, const std::vector<double>& before) {
  double largest = 0;
  for (const int source : pairing.a[layer].sources) {
    largest =
        std::max(largest, pairing.twin_of_a[source] >= 0 ? pairing.error(source) : before[source]);
  }
  return largest;
}

/// The error of the next pair, if only factors and offsets lead to it.
double error_at_end_of_run(const Pairing& pairing, int layer) {
  while (pairing.a[layer].role.continues && !pairing.a[layer].readers.empty()) {
    layer = pairing.a[layer].readers[0];
    if (pairing.twin_of_a[layer] >= 0) return pairing.error(layer);
  }
  return kIncomparable;
}

}  // namespace

void Pairing::join(int layer_a, int layer_b) {
  twin_of_a[layer_a] = layer_b;
  twin_of_b[layer_b] = layer_a;
  found[layer_a] = measure(a[layer_a].values, b[layer_b].values);
}

void Pairing::part(int layer_a) {
  if (layer_a < 0 || twin_of_a[layer_a] < 0) return;
  twin_of_b[twin_of_a[layer_a]] = -1;
  twin_of_a[layer_a] = -1;
}

std::vector<double> Pairing::errors_before() const {
  std::vector<double> before(a.size());
  for (int i = 0; i < a.size(); ++i) before[i] = error_reaching(*this, i, before);
  return before;
}

bool Pairing::crosses(int layer_a, int layer_b) const {
  if (!b.graph || a[layer_a].role.is_alias) return false;
  for (int i = 0; i < a.size(); ++i) {
    const int j = twin_of_a[i];
    if (j < 0 || a[i].role.stage != a[layer_a].role.stage) continue;
    if ((a.precedes(i, layer_a) && b.precedes(layer_b, j)) ||
        (a.precedes(layer_a, i) && b.precedes(j, layer_b))) {
      return true;
    }
  }
  return false;
}

void Pairing::join_best(const Judge& judge) {
  struct Candidate {
    double score;
    int layer_a;
    int layer_b;
  };
  std::vector<Candidate> candidates;
  for (int i = 0; i < a.size(); ++i) {
    for (int j = 0; twin_of_a[i] < 0 && j < b.size(); ++j) {
      if (twin_of_b[j] >= 0) continue;
      if (const std::optional<double> score = judge(i, j)) candidates.push_back({*score, i, j});
    }
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::score);
  for (const auto& [score, i, j] : candidates) {
    if (are_free(i, j) && !crosses(i, j)) join(i, j);
  }
}

int name_likeness(const std::string& a, const std::string& b) {
  if (a == b) return 2;
  return !a.empty() && !b.empty() && (is_part_of_path(a, b) || is_part_of_path(b, a)) ? 1 : 0;
}

double agreeing_digits(double error, double most) {
  return std::clamp(-std::log10(error), 0.0, most);
}

void part_spurious(Pairing& pairing, const std::function<bool(int)>& is_sure) {
  const std::vector<double> after = errors_after(pairing);
  std::vector<double> before(pairing.a.size());
  for (int i = 0; i < pairing.a.size(); ++i) {
    before[i] = error_reaching(pairing, i, before);
    if (pairing.twin_of_a[i] < 0 || is_sure(i)) continue;
    const double error = pairing.error(i);
    const bool heals =
        after[i] <= std::max(3 * before[i], std::isfinite(error) ? 0 : kSameValues) &&
        error > 10 * after[i];
    // A small fault that comes just afterwards does not make this one real.
    const bool dwarfs = std::isfinite(error) &&
                        (error > 100 * after[i] || error > 10 * error_at_end_of_run(pairing, i));
    if (error > std::max(10 * before[i], kSameValues) && (heals || dwarfs)) {
      pairing.part(i);
    }
  }
}

}  // namespace cnnscope::diffing
