#include "features/diff/report.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "features/diff/clues.h"
#include "graph/kinds.h"

namespace cnnscope::diffing {
namespace {

/// `next` is the nearest paired layer that this one leads to, if there is one.
std::string why_unpaired(const Role& role, const Role* next, const Graph& other, char letter) {
  if (role.origin->constant) return "does not depend on the input";
  if (role.is_alias) return "only renames or transposes its input";
  if (role.is_pointwise && (role.codes || role.dequantises)) return "a step of quantisation";
  if (!next && !other.skipped.empty()) return fmt::format("{} cannot be computed this far", letter);
  if (role.is_of_unmatched_convolution()) {
    return fmt::format("from a convolution or dense layer that {} does not have", letter);
  }
  const bool is_part_of_next = next && next->origin == role.origin;
  if (is_part_of_next && role.is_foldable && convolution_of(*role.origin) && !role.is_activated()) {
    return fmt::format("in {} it is folded together with the normalisation or bias after it",
                       letter);
  }
  if (padding_of(*role.origin) && !role.is_pointwise) {
    return fmt::format("padding, which is no layer of its own in {}", letter);
  }
  if (is_reshape(*role.origin) && !role.is_pointwise) {
    return fmt::format("a reshaping that {} does elsewhere, or in another order", letter);
  }
  if (is_part_of_next && next->dequantises) return "paired after its quantisation instead";
  if (next) return fmt::format("{} goes to the next pair without such a layer", letter);
  return fmt::format("nothing in {} corresponds to it", letter);
}

std::set<int> since_last_pairs(const Trace& trace, int layer) {
  return ancestors_of(trace, layer, [&](int source) { return trace[source].is_paired(); });
}

/// `first` is the layer of the first difference, or -1. `letter` is the other trace's.
void describe_party(const Trace& trace, int first, const Trace& other, char letter,
                    DiffParty& party) {
  const std::vector<int> next = next_paired(trace);
  const auto reason = [&](int i) {
    if (!trace.graph) return fmt::format("matches no layer of {}", letter);
    if (!other.graph) return fmt::format("{} has no array for it", letter);
    return why_unpaired(trace[i].role, next[i] < trace.size() ? &trace[next[i]].role : nullptr,
                        *other.graph, letter);
  };
  for (int i = 0; i < trace.size(); ++i) {
    if (trace[i].is_paired() || trace[i].is_input) continue;
    party.unpaired.push_back({trace[i].info.name, trace[i].info.type, reason(i)});
  }
  if (first < 0 || !trace.graph) return;
  for (const int i : since_last_pairs(trace, first)) {
    if (!trace[i].role.is_alias && !trace[i].is_input) party.suspects.push_back(trace[i].info.name);
  }
}

std::vector<std::string> clues_for(const Pairing& pairing,
                                   const std::vector<ConvolutionMatch>& convolutions, int first) {
  std::vector<std::string> clues;
  std::set<int> span = since_last_pairs(pairing.a, first);
  span.insert(first);
  for (const int i : convolutions.empty() ? std::set<int>() : span) {
    const Layer& layer = pairing.a.graph->layers[i];
    auto match = std::ranges::lower_bound(convolutions, layer.first_node, {}, &ConvolutionMatch::a);
    for (; match != convolutions.end() && match->a < layer.end_node; ++match) {
      std::ranges::move(convolution_clues(*pairing.a.graph, *pairing.b.graph, *match, layer.name),
                        std::back_inserter(clues));
    }
  }
  if (pairing.a[first].is_input) {
    clues.emplace_back(
        "the recording was made from other input values. Give that array as the input");
  }
  if (!clues.empty() || !std::isfinite(pairing.a[first].error())) return clues;
  const auto [a, b] = lined_up(pairing.a[first].values, pairing.b[pairing.a[first].twin].values);
  return value_clues(a, b);
}

/// Whether a pair's error is far more than rounding, and than what comes before it.
bool is_onset(const Pairing& pairing, const std::vector<double>& before, int layer) {
  // About ten units in the last place of a float32, which a few layers' sums lose.
  constexpr double kUsualRounding = 1e-6;
  return pairing.a[layer].is_paired() && !is_softmax(*pairing.a[layer].role.origin) &&
         pairing.a[layer].error() > 10 * std::max(before[layer], kUsualRounding);
}

/// A difference can begin within the tolerance, and stay there or grow past it some layers later.
void note_quiet_onset(const Pairing& pairing, const std::vector<double>& before, int first,
                      Diff& diff) {
  if (first >= 0 && is_onset(pairing, before, first)) return;
  const std::set<int> causes =
      first < 0 ? std::set<int>() : ancestors_of(pairing.a, first, [](int) { return false; });
  for (int i = 0; i < pairing.a.size(); ++i) {
    if (!is_onset(pairing, before, i) || (first >= 0 && !causes.contains(i))) continue;
    diff.clues.push_back(fmt::format(
        "the error jumps {} the tolerance at '{}', to {:.1e}, which is more than rounding explains",
        first < 0 ? "within" : "earlier, within", pairing.a[i].info.name, pairing.a[i].error()));
    return;
  }
}

/// The error that a softmax makes of mere rounding in its logits, which grows with their size. 0
/// for any other layer, or where more than rounding comes before it.
double rounding_in_softmax(const Trace& trace, int layer, const std::vector<double>& before) {
  // The worst that was seen between faithful exports is a little less.
  constexpr double kMostRounding = 1e-5;
  // Probabilities that underflow no longer show how far apart the logits are.
  constexpr double kWidestSpread = 1000;
  const TracedLayer& softmax = trace[trace[layer].base];
  const double rounding = before[trace[layer].base];
  if (!is_softmax(*softmax.role.origin) || softmax.values.has_negatives ||
      rounding > kMostRounding || softmax.values.stored.size() == 0) {
    return 0;
  }
  const float least = std::ranges::min(softmax.values.stored.values());
  return rounding * (least > 0 ? -std::log(least) : kWidestSpread);
}

/// Quantisers scale channels up in one layer and down in the next. The layers between then differ
/// far more than the outputs do, and what rescaling leaves is the error that matters.
void discount_equalisation(const Pairing& pairing, const std::vector<int>& layers, Diff& diff) {
  // Equalising changes a layer by more than quantising alone does, and rescaling undoes most of it.
  constexpr double kLeastEqualised = 0.1;
  constexpr double kExplained = 4;
  const auto rescaled = [&](int i) {
    return std::min(pairing.a[i].error(),
                    rescaled_error(pairing.a[i].values, pairing.b[pairing.a[i].twin].values));
  };
  const int worst = std::ranges::max(layers, {}, [&](int i) { return pairing.a[i].error(); });
  const double error = pairing.a[worst].error();
  const auto stays_close = [&](const LayerPair& pair) {
    return pair.is_output && kExplained * pair.discrepancy.error < error;
  };
  if (!std::isfinite(error) || error < kLeastEqualised ||
      std::ranges::none_of(diff.pairs, stays_close) || kExplained * rescaled(worst) > error) {
    return;
  }
  Trace discounted = pairing.a;
  for (const int i : layers) discounted.layers[i].discrepancy.error = rescaled(i);
  const std::vector<double> before = errors_before(discounted);
  for (size_t place = 0; place < layers.size(); ++place) {
    diff.pairs[place].rescaled_error = discounted[layers[place]].error();
    diff.pairs[place].error_before = before[layers[place]];
  }
}

size_t place_of_drawn(const Diff& diff, const std::string& name) {
  if (name.empty()) {
    if (!diff.culprits.empty()) return diff.culprits[0].pair;
    const auto error = [](const LayerPair& pair) { return pair.discrepancy.error; };
    return diff.first_difference.value_or(std::ranges::max_element(diff.pairs, {}, error) -
                                          diff.pairs.begin());
  }
  std::vector<std::string> names;
  for (const LayerPair& pair : diff.pairs) names.push_back(pair.a.name);
  for (const LayerPair& pair : diff.pairs) names.push_back(pair.b.name);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    fail<UsageError>("no pair has a layer '{}'{}", name, suggestion(name, names));
  }
  return (found - names.begin()) % diff.pairs.size();
}

void find_differences(Diff& diff) {
  double largest = 0;
  for (size_t place = 0; place < diff.pairs.size(); ++place) {
    const LayerPair& pair = diff.pairs[place];
    if (pair.agrees) continue;
    if (!diff.first_difference) diff.first_difference = diff.largest_jump = place;
    const double jump = pair.unexplained_error() - pair.error_before;
    if (jump > largest) {
      largest = jump;
      diff.largest_jump = place;
    }
  }
}

}  // namespace

std::set<int> ancestors_of(const Trace& trace, int layer, const std::function<bool(int)>& stops) {
  std::set<int> found;
  for (std::vector<int> open = trace[layer].sources; !open.empty();) {
    const int source = open.back();
    open.pop_back();
    if (stops(source) || !found.insert(source).second) continue;
    open.insert(open.end(), trace[source].sources.begin(), trace[source].sources.end());
  }
  return found;
}

std::vector<int> paired_layers(const Pairing& pairing) {
  std::vector<int> layers;
  for (int i = 0; i < pairing.a.size(); ++i) {
    if (pairing.a[i].is_paired()) layers.push_back(i);
  }
  return layers;
}

void report(const Pairing& pairing, const std::vector<ConvolutionMatch>& convolutions, bool swapped,
            Diff& diff) {
  const std::vector<double> before = errors_before(pairing.a);
  std::vector<bool> reaches_output(pairing.a.size());
  for (const TracedLayer& layer : pairing.a.layers) {
    if (layer.is_output) reaches_output[layer.base] = true;
  }
  const std::vector<int> layers = paired_layers(pairing);
  bool only_inputs = true;
  for (const int i : layers) {
    only_inputs = only_inputs && pairing.a[i].is_input;
    const bool is_strict = diff.tolerance < kDiffTolerance;
    const double allowed =
        std::max(diff.tolerance, is_strict ? 0 : rounding_in_softmax(pairing.a, i, before));
    LayerPair& pair = diff.pairs.emplace_back(
        LayerPair{pairing.a[i].info, pairing.b[pairing.a[i].twin].info, pairing.a[i].discrepancy,
                  pairing.a[i].error() <= allowed, before[i], reaches_output[pairing.a[i].base]});
    if (swapped) std::swap(pair.a, pair.b);
  }
  if (only_inputs) {
    fail("{} and {} have no layer in common, by values, name or shape, so nothing can be compared",
         diff.a.name, diff.b.name);
  }
  discount_equalisation(pairing, layers, diff);
  find_differences(diff);

  const int first = diff.first_difference ? layers[*diff.first_difference] : -1;
  describe_party(pairing.a, first, pairing.b, swapped ? 'A' : 'B', swapped ? diff.b : diff.a);
  describe_party(pairing.b, first < 0 ? -1 : pairing.a[first].twin, pairing.a, swapped ? 'B' : 'A',
                 swapped ? diff.a : diff.b);
  if (first >= 0) {
    diff.clues = clues_for(pairing, convolutions, first);
  }
  note_quiet_onset(pairing, before, first, diff);
}

void keep_drawn_pair(const Pairing& pairing, bool swapped, const std::string& drawn, Diff& diff) {
  diff.drawn = place_of_drawn(diff, drawn);
  const int shown = paired_layers(pairing)[diff.drawn];
  const auto [a, b] = lined_up(pairing.a[shown].values, pairing.b[pairing.a[shown].twin].values);
  // Copies, as the values may be a caller's.
  diff.drawn_a = Tensor(a.shape(), a.values());
  diff.drawn_b = Tensor(b.shape(), b.values());
  if (swapped) std::swap(diff.drawn_a, diff.drawn_b);
}

}  // namespace cnnscope::diffing
