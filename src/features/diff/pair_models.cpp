// Pairs two models' layers: by their values where those agree, and by their roles where not.
#include <algorithm>
#include <set>

#include "features/diff/pairing.h"
#include "graph/kinds.h"

namespace cnnscope::diffing {
namespace {

/// Moving values leaves their error as it was. This factor allows for sampling.
constexpr double kMovedError = 2;

bool have_same_kind(const Role& p, const Role& q) {
  return same_kind(*p.origin, *q.origin) &&
         p.is_of_unmatched_convolution() == q.is_of_unmatched_convolution();
}

/// Points for what two layers have in common: most for their place in the graph, which no exporter
/// changes, and least for their types and names, which most do.
double affinity(const TracedLayer& x, const TracedLayer& y, const Alignment& alignment) {
  const Role& p = x.role;
  const Role& q = y.role;
  const double place = 8 * (p.stage == q.stage) + 4 * alignment.same_shape + (p.steps == q.steps);
  const double role = 2 * (have_same_kind(p, q) + (p.is_activated() == q.is_activated()) +
                           (p.is_foldable == q.is_foldable) + (p.is_final == q.is_final));
  const double form =
      1.5 * (p.is_foldable && p.offsets == q.offsets) + 0.25 * (p.is_pointwise == q.is_pointwise);
  const double label = (x.info.type == y.info.type) + 0.5 * name_likeness(x.info.name, y.info.name);
  return place + role + form + label;
}

/// Whether two layers of one stage are twins by their roles, however their values differ.
bool roles_correspond(const Role& p, const Role& q, bool same_shape) {
  if (p.is_of_unmatched_convolution() || q.is_of_unmatched_convolution()) return false;
  const bool both_final = same_shape && p.is_final && q.is_final;
  if (!have_same_kind(p, q)) return both_final;
  // Halfway through factors and offsets that were folded in different ways, nothing corresponds.
  const bool folded_alike = p.is_foldable == q.is_foldable && p.factors_left == q.factors_left;
  // A normalisation's offset may have been fused with the activation that follows it.
  const bool one_awaits_offset = p.factors > 0 && q.factors > 0 &&
                                 (p.offsets > 0) != (q.offsets > 0) && !p.is_final && !q.is_final &&
                                 !p.is_activated();
  return folded_alike && !one_awaits_offset && (p.is_activated() == q.is_activated() || both_final);
}

void pair_like_roles(Pairing& pairing) {
  const auto stage_of = [](const Trace& trace, int i) {
    return trace[i].role.is_alias ? Keys() : Keys(1, trace[i].role.stage);
  };
  pairing.join_best(
      stage_of, [](const TracedLayer& x, const TracedLayer& y) -> std::optional<double> {
        const Alignment alignment = align(x.values, y.values);
        const bool plays_no_role = x.role.origin->constant || y.role.origin->constant;
        const bool are_twins = plays_no_role
                                   ? alignment.error <= kSameValues && x.info.name == y.info.name
                                   : roles_correspond(x.role, y.role, alignment.same_shape);
        if (!are_twins) return {};
        // A digit of agreement counts for as much as the shape does.
        return affinity(x, y, alignment) + 4 * agreeing_digits(alignment.error, kTellingDigits);
      });
}

/// Layers of one name, type and role are twins even if their difference leaves no trace further on.
bool are_certain_twins(const TracedLayer& x, const TracedLayer& y) {
  const Role& p = x.role;
  const Role& q = y.role;
  const bool same_label = x.info.name == y.info.name && x.info.type == y.info.type;
  const bool same_role = have_same_kind(p, q) && p.is_activated() == q.is_activated();
  const bool may_be_regrouped = is_reshape(*p.origin) || p.is_foldable || q.is_foldable;
  return same_label && same_role && !may_be_regrouped && align(x.values, y.values).same_shape;
}

/// Flattening in another order is no fault where the next kernel was rearranged to suit.
void drop_reordered_flattenings(Pairing& pairing,
                                const std::vector<ConvolutionMatch>& convolutions) {
  const Trace& a = pairing.a;
  const std::vector<double> before = errors_before(a);
  const std::vector<int> next_stage = first_dependants(
      a, [&](int i, int reader) { return a[reader].role.stage != a[i].role.stage; });
  for (int i = 0; i < a.size(); ++i) {
    if (!a[i].is_paired() || next_stage[i] == a.size()) continue;
    const bool both_flatten = is_reshape(*a[i].role.origin) && !a[i].role.is_pointwise &&
                              is_reshape(*pairing.b[a[i].twin].role.origin);
    const bool reorders = a[i].error() > std::max(kMovedError * before[i], kSameValues);
    const bool kernel_differs = convolutions[a[next_stage[i]].role.stage].likeness < kAlikeKernels;
    if (both_flatten && reorders && kernel_differs) pairing.drop(i);
  }
}

/// The last of the unpaired layers that follow `layer`, each applying a function to its values, if
/// they make up a whole activation or a convolution's normalisation. Otherwise `layer`.
int end_of_unpaired_step(const Trace& trace, int layer) {
  int end = layer;
  const std::vector<int>& first = trace[layer].readers;
  for (std::set<int> open(first.begin(), first.end()); !open.empty();) {
    const int i = open.extract(open.begin()).value();
    const Role& role = trace[i].role;
    if (role.origin != trace[layer].role.origin) continue;
    open.insert(trace[i].readers.begin(), trace[i].readers.end());
    if (role.is_alias) continue;
    if (trace[i].is_paired() || role.codes) break;
    end = i;
    if (!role.is_foldable && !role.is_activated()) break;
  }
  const Role& last = trace[end].role;
  const bool is_whole =
      last.is_activated() ? last.is_final : convolution_of(*last.origin) && last.steps == 0;
  return is_whole && !last.is_foldable ? end : layer;
}

/// A layer agrees with its twin although the normalisation or activation that follows it is missing
/// from the other model. If that explains the next pair's error, the pair moves to the end of the
/// missing step, so that the step is named and not the innocent layer after it.
void extend_over_lost_steps(Pairing& pairing) {
  // A step that nearly does nothing shows below the tolerance, but above rounding.
  constexpr double kAboveRounding = kSameValues / 5;
  // One layer can magnify an error, and pooling can dilute it, by up to these factors.
  constexpr double kMostMagnified = 30;
  constexpr double kMostDiluted = 100;
  const Trace& a = pairing.a;
  const Trace& b = pairing.b;
  const std::vector<double> before = errors_before(a);
  const std::vector<int> next = next_paired(a);
  for (int i = 0; i < a.size(); ++i) {
    const bool agrees = a[i].is_paired() && a[i].error() <= kSameValues;
    if (!agrees || a[i].role.is_activated() || next[i] == a.size()) continue;
    const double later = a[next[i]].error();
    if (later <= kAboveRounding || before[next[i]] > kSameValues) continue;
    const int j = a[i].twin;
    const int end_a = end_of_unpaired_step(a, i);
    const int end_b = end_of_unpaired_step(b, j);
    const bool one_has_more = (end_a > i) != (end_b > j);
    if (!one_has_more || (end_a > i ? b[j] : a[i]).role.is_foldable) continue;
    const double error = align(a[end_a].values, b[end_b].values).error;
    const bool explains = error >= later / kMostMagnified && error <= kMostDiluted * later;
    if (explains) pairing.join(end_a, end_b);
  }
}

/// Layers that only rename or transpose are twins where their sources are, or are both inputs.
void pair_aliases(Pairing& pairing) {
  const Trace& a = pairing.a;
  const Trace& b = pairing.b;
  const auto base_of = [](const Trace& trace, int i) {
    return trace[i].role.is_alias ? Keys{pair_key(trace, trace[i].base)} : Keys();
  };
  pairing.join_best(
      base_of, [&](const TracedLayer& x, const TracedLayer& y) -> std::optional<double> {
        const bool of_inputs = a[x.base].role.is_alias && b[y.base].role.is_alias;
        if (!of_inputs && a[x.base].twin != y.base) return {};
        const bool same_type = x.info.type == y.info.type;
        const bool same_name = x.info.name == y.info.name;
        const double inherited = of_inputs ? 0 : align(a[x.base].values, b[y.base].values).error;
        const bool adds_no_error =
            x.info.shape == y.info.shape &&
            align(x.values, y.values).error <= kMovedError * inherited + kSameValues;
        if (!(same_name && same_type) && !adds_no_error) return {};
        return 2 * same_name + same_type + (x.is_output == y.is_output);
      });
}

/// Whatever else was paired, outputs that differ must show as a pair that differs.
void pair_outputs(Pairing& pairing) {
  // Sampling may overstate an error near rounding by this much.
  constexpr double kRounding = kSameValues / 10;
  const Trace& a = pairing.a;
  const Trace& b = pairing.b;
  const auto pairs_of = [](const Trace& trace, int i) {
    return trace[i].is_output ? Keys{pair_key(trace, i), pair_key(trace, trace[i].base)} : Keys();
  };
  std::set<const TracedLayer*> shown;
  for (const auto& [i, j] : pairing.candidates(pairs_of)) {
    const TracedLayer& base = a[a[i].base];
    const bool base_shows_it = base.twin == b[j].base && align(a[i].values, b[j].values).error <=
                                                             kMovedError * base.error() + kRounding;
    if (a[i].twin == j || base_shows_it) shown.insert({&a[i], &b[j]});
  }
  const auto if_hidden = [&](const Trace& trace, int i) {
    return trace[i].is_output && !shown.contains(&trace[i]) ? Keys{0} : Keys();
  };
  const bool complete = a.graph->skipped.empty() && b.graph->skipped.empty();
  const auto score = [&](const TracedLayer& x, const TracedLayer& y) -> std::optional<double> {
    // An output is no match for one that the other model could not compute.
    if (!complete && x.role.stage != y.role.stage) return {};
    const Alignment alignment = align(x.values, y.values);
    return affinity(x, y, alignment) + 4 * agreeing_digits(alignment.error, kFloatDigits - 1);
  };
  for (const auto& [i, j] : pairing.ranked(if_hidden, score)) {
    if (shown.contains(&a[i]) || shown.contains(&b[j])) continue;
    shown.insert({&a[i], &b[j]});
    pairing.join(i, j);
  }
}

}  // namespace

void pair_models(Pairing& pairing, const std::vector<ConvolutionMatch>& convolutions) {
  pair_equal_values(
      pairing, [](const TracedLayer& x, const TracedLayer& y, const Alignment& alignment) {
        return x.role.is_alias || y.role.is_alias ? std::nullopt
                                                  : std::optional(affinity(x, y, alignment));
      });
  pair_like_roles(pairing);
  drop_spurious(pairing, are_certain_twins);
  drop_reordered_flattenings(pairing, convolutions);
  extend_over_lost_steps(pairing);
  pair_aliases(pairing);
  pair_outputs(pairing);
}

}  // namespace cnnscope::diffing
