// Pairs two models' layers: by their values where those agree, and by their roles where not.
#include <algorithm>
#include <cmath>

#include "features/diff/pairing.h"

namespace cnnscope::diffing {
namespace {

/// Layers that differ by less than this are related, whatever their roles.
constexpr double kRelatedValues = 0.25;

/// A quantised model's integers pair with floats only where nothing turns them back into floats.
bool stands_back(const Side& side, int layer, const Role& other) {
  const Role& role = side[layer].role;
  return role.is_alias || (role.quantises && !other.quantises &&
                           std::ranges::any_of(side[layer].readers,
                                               [&](int i) { return side[i].role.dequantises; }));
}

bool may_pair(const Pairing& pairing, int i, int j) {
  return !stands_back(pairing.a, i, pairing.b[j].role) &&
         !stands_back(pairing.b, j, pairing.a[i].role);
}

double affinity(const SideLayer& x, const SideLayer& y, const Fit& fit) {
  const Role& p = x.role;
  const Role& q = y.role;
  return 8 * (p.stage == q.stage) + 4 * fit.same_shape + 2 * (p.kind == q.kind) +
         2 * (p.curved == q.curved) + 2 * (p.continues == q.continues) + 2 * (p.ends == q.ends) +
         (p.steps == q.steps) + (p.continues && p.offsets == q.offsets) * 1.5 +
         (p.is_pointwise == q.is_pointwise) * 0.25 + (x.info.type == y.info.type) +
         0.5 * name_likeness(x.info.name, y.info.name);
}

void pair_equal_values(Pairing& pairing) {
  pairing.join_best([&](int i, int j) -> std::optional<double> {
    const SideLayer& x = pairing.a[i];
    const SideLayer& y = pairing.b[j];
    if (x.values.is_flat || y.values.is_flat || !may_pair(pairing, i, j)) return {};
    const Fit fit = best_fit(x.values, y.values);
    // A handful of values can agree by chance, or by saturating.
    const bool telling = x.values.stored.size() > 16 || x.role.stage == y.role.stage;
    if (fit.error > kSameValues || !telling) return {};
    return affinity(x, y, fit) + 0.1 * agreeing_digits(fit.error, 7);
  });
}

/// By layer of `side`: the least error that it has with any layer of the same stage.
std::vector<double> nearest_errors(const Side& side, const Side& other) {
  std::vector<double> nearest(side.size(), kIncomparable);
  for (int i = 0; i < side.size(); ++i) {
    for (const SideLayer& layer : other.layers) {
      if (layer.role.stage != side[i].role.stage) continue;
      nearest[i] = std::min(nearest[i], best_fit(side[i].values, layer.values).error);
    }
  }
  return nearest;
}

void pair_like_roles(Pairing& pairing) {
  const std::vector<double> nearest_a = nearest_errors(pairing.a, pairing.b);
  const std::vector<double> nearest_b = nearest_errors(pairing.b, pairing.a);
  pairing.join_best([&](int i, int j) -> std::optional<double> {
    const SideLayer& x = pairing.a[i];
    const SideLayer& y = pairing.b[j];
    const Role& p = x.role;
    const Role& q = y.role;
    if (p.stage != q.stage || !may_pair(pairing, i, j)) return {};
    // Halfway through factors and offsets that were folded in different ways, nothing corresponds.
    if (p.kind == q.kind && (p.continues != q.continues || p.factors_left != q.factors_left))
      return {};
    const Fit fit = best_fit(x.values, y.values);
    const bool related =
        fit.error < kRelatedValues && fit.error <= 1.5 * std::min(nearest_a[i], nearest_b[j]);
    const bool has_landmark = p.kind != "lone convolution" && q.kind != "lone convolution";
    const bool same_role = p.kind == q.kind && p.curved == q.curved && p.continues == q.continues;
    const bool same_place = fit.same_shape && p.ends && q.ends;
    // No later pair could show such a one to be spurious.
    if ((p.is_cut_off || q.is_cut_off) && !(related && fit.error < 0.01) &&
        !(same_role && p.steps == q.steps && (p.ends == q.ends || !p.curved) &&
          (p.kind == "convolution" || x.info.type == y.info.type))) {
      return {};
    }
    const bool constant = p.kind == "constant" || q.kind == "constant";
    if (constant ? fit.error > kSameValues || x.info.name != y.info.name
                 : !related && !(has_landmark && (same_role || same_place))) {
      return {};
    }
    return affinity(x, y, fit) + 4 * agreeing_digits(fit.error, 4);
  });
}

/// Whether a pair is one even if its difference leaves no trace further on.
bool is_sure_pair(const Pairing& pairing, int i) {
  const SideLayer& x = pairing.a[i];
  const SideLayer& y = pairing.b[pairing.twin_of_a[i]];
  const Role& p = x.role;
  const Role& q = y.role;
  if (!best_fit(x.values, y.values).same_shape || p.kind != q.kind || p.kind == "reshape" ||
      p.curved != q.curved || p.continues || q.continues) {
    return false;
  }
  if (x.info.name == y.info.name && x.info.type == y.info.type) return true;
  const bool is_window = p.kind == "convolution" || p.kind == "max pool" || p.kind == "resample";
  if (!is_window || p.steps != q.steps) return false;
  for (int earlier = 0; earlier < i; ++earlier) {
    if (pairing.twin_of_a[earlier] >= 0 && pairing.a[earlier].role.origin == p.origin) return false;
  }
  return true;
}

/// Flattening in another order is no fault where the next kernel was rearranged to suit.
void part_other_flattenings(Pairing& pairing, const std::vector<Twins>& convolutions) {
  const Side& side = pairing.a;
  const std::vector<double> before = pairing.errors_before();
  for (int i = 0; i < side.size(); ++i) {
    if (pairing.twin_of_a[i] < 0 || side[i].role.kind != "reshape" || side[i].role.is_pointwise ||
        pairing.error(i) <= std::max(2 * before[i], kSameValues)) {
      continue;
    }
    if (pairing.b[pairing.twin_of_a[i]].role.kind != "reshape") continue;
    for (int next = i + 1; next < side.size(); ++next) {
      if (!side.precedes(i, next) || side[next].role.stage == side[i].role.stage) continue;
      if (convolutions[side[next].role.stage].likeness < 0.9) pairing.part(i);
      break;
    }
  }
}

/// The last of the free layers that follow `layer` one after another, each applying a function to
/// its values, if they make up a whole activation or a convolution's normalisation. Otherwise -1.
int end_of_free_run(const Side& side, const std::vector<int>& twins, int layer) {
  int end = -1;
  for (int i = layer + 1; i < side.size(); ++i) {
    const Role& role = side[i].role;
    if (role.origin != side[layer].role.origin || role.is_alias || !side.precedes(layer, i))
      continue;
    if (twins[i] >= 0 || role.quantises) break;
    end = i;
    if (!role.continues && !role.curved) break;
  }
  if (end < 0 || side[end].role.continues) return -1;
  const Role& last = side[end].role;
  return (last.curved ? last.ends : last.kind == "convolution") ? end : -1;
}

/// A convolution can agree with a folded twin by chance, when the normalisation that should have
/// been folded in is missing or nearly does nothing. So can a layer whose activation was lost. If
/// the next pair differs, the true pair is the one with the step that has no twin.
void extend_over_lost_steps(Pairing& pairing) {
  const std::vector<double> before = pairing.errors_before();
  for (int i = 0; i < pairing.a.size(); ++i) {
    const int j = pairing.twin_of_a[i];
    if (j < 0 || pairing.error(i) > kSameValues || pairing.a[i].role.curved) continue;
    const int end_a = end_of_free_run(pairing.a, pairing.twin_of_a, i);
    const int end_b = end_of_free_run(pairing.b, pairing.twin_of_b, j);
    if ((end_a < 0) == (end_b < 0)) continue;

    const Role& kept = end_a >= 0 ? pairing.b[j].role : pairing.a[i].role;
    if (kept.continues) continue;
    int next = i + 1;
    while (next < pairing.a.size() &&
           (pairing.twin_of_a[next] < 0 || !pairing.a.precedes(i, next))) {
      ++next;
    }
    if (next == pairing.a.size() || pairing.error(next) <= kSameValues / 5) continue;
    // The lost step must explain the next pair's error, or the fault is that pair's own.
    const int to_a = std::max(i, end_a);
    const int to_b = std::max(j, end_b);
    const double error = best_fit(pairing.a[to_a].values, pairing.b[to_b].values).error;
    if (before[next] > kSameValues || error < pairing.error(next) / 30 ||
        error > 100 * pairing.error(next))
      continue;
    pairing.part(i);
    pairing.join(to_a, to_b);
  }
}

void pair_aliases(Pairing& pairing) {
  pairing.join_best([&](int i, int j) -> std::optional<double> {
    const SideLayer& x = pairing.a[i];
    const SideLayer& y = pairing.b[j];
    if (!x.role.is_alias || !y.role.is_alias) return {};
    const bool of_inputs = x.role.kind == "input" && y.role.kind == "input" &&
                           pairing.a[x.base].role.is_alias && pairing.b[y.base].role.is_alias;
    if (!of_inputs && pairing.twin_of_a[x.base] != y.base) return {};
    const bool same_type = x.info.type == y.info.type;
    const bool same_name = x.info.name == y.info.name;
    const double inherited =
        of_inputs ? 0 : best_fit(pairing.a[x.base].values, pairing.b[y.base].values).error;
    const bool faithful = x.info.shape == y.info.shape &&
                          best_fit(x.values, y.values).error <= 2 * inherited + kSameValues;
    // A Dropout is not the twin of a transposition that happens to follow the same layer.
    const auto moves = [](const Side& side, const SideLayer& layer) {
      return layer.sources.empty() || layer.info.shape != side[layer.sources[0]].info.shape;
    };
    const bool alike = same_type || moves(pairing.a, x) == moves(pairing.b, y);
    if (!(same_name && same_type) && !(faithful && alike)) return {};
    return 2 * same_name + same_type + (x.is_output == y.is_output);
  });
}

/// Whatever else was paired, outputs that differ must show as a pair that differs.
void pair_outputs(Pairing& pairing) {
  const Side& a = pairing.a;
  const Side& b = pairing.b;
  std::vector<bool> settled_a(a.size());
  std::vector<bool> settled_b(b.size());
  std::vector<std::tuple<double, int, int>> candidates;
  for (int i = 0; i < a.size(); ++i) {
    for (int j = 0; a[i].is_output && j < b.size(); ++j) {
      if (!b[j].is_output) continue;
      const Fit fit = best_fit(a[i].values, b[j].values);
      const bool shown = pairing.twin_of_a[i] == j ||
                         (pairing.twin_of_a[a[i].base] == b[j].base &&
                          fit.error <= 2 * pairing.error(a[i].base) + kSameValues / 10);
      if (shown) settled_a[i] = settled_b[j] = true;
      candidates.emplace_back(-affinity(a[i], b[j], fit) - 4 * agreeing_digits(fit.error, 6), i, j);
    }
  }
  std::ranges::sort(candidates);
  // An output is no match for one that the other side could not compute.
  const bool complete = a.graph->skipped.empty() && b.graph->skipped.empty();
  for (const auto& [cost, i, j] : candidates) {
    if (settled_a[i] || settled_b[j]) continue;
    if (!complete && a[i].role.stage != b[j].role.stage) continue;
    settled_a[i] = settled_b[j] = true;
    pairing.part(i);
    pairing.part(pairing.twin_of_b[j]);
    pairing.join(i, j);
  }
}

}  // namespace

void pair_models(Pairing& pairing, const std::vector<Twins>& convolutions) {
  pair_equal_values(pairing);
  pair_like_roles(pairing);
  part_spurious(pairing, [&](int layer) { return is_sure_pair(pairing, layer); });
  part_other_flattenings(pairing, convolutions);
  extend_over_lost_steps(pairing);
  pair_aliases(pairing);
  pair_outputs(pairing);
}

}  // namespace cnnscope::diffing
