#include "features/diff/report.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/error.h"
#include "core/text.h"

namespace cnnscope::diffing {
namespace {

/// One side of a pairing.
struct Half {
  const Side& side;
  const std::vector<int>& twins;
};

/// The nearest paired layer that this one leads to, or -1.
int next_paired(const Half& half, int layer) {
  for (int i = layer + 1; i < half.side.size(); ++i) {
    if (half.twins[i] >= 0 && half.side.precedes(layer, i)) return i;
  }
  return -1;
}

std::string why_unpaired(const Half& half, int layer, const Side& other, char other_letter) {
  const Role& role = half.side[layer].role;
  if (!half.side.graph) return fmt::format("matches no layer of {}", other_letter);
  if (!other.graph) return fmt::format("{} has no array for it", other_letter);
  if (role.kind == "constant") return "does not depend on the input";
  if (role.is_alias) return "only renames or transposes its input";
  if (role.is_pointwise && (role.quantises || role.dequantises)) return "a step of quantisation";
  const int next = next_paired(half, layer);
  if (next < 0 && !other.graph->skipped.empty()) {
    return fmt::format("{} cannot be computed this far", other_letter);
  }
  if (role.kind == "lone convolution") {
    return fmt::format("from a convolution or dense layer that {} does not have", other_letter);
  }
  if (next >= 0 && role.continues && role.kind == "convolution" && !role.curved &&
      half.side[next].role.origin == role.origin) {
    return fmt::format("in {} it is folded together with the normalisation or bias after it",
                       other_letter);
  }
  if (role.kind == "pad" && !role.is_pointwise)
    return fmt::format("padding, which is no layer of its own in {}", other_letter);
  if (role.kind == "reshape" && !role.is_pointwise) {
    return fmt::format("a reshaping that {} does elsewhere, or in another order", other_letter);
  }
  if (next >= 0 && half.side[next].role.dequantises && half.side[next].role.origin == role.origin) {
    return "paired after its quantisation instead";
  }
  if (next >= 0) return fmt::format("{} goes to the next pair without such a layer", other_letter);
  return fmt::format("nothing in {} corresponds to it", other_letter);
}

/// The layers without twins between `layer` and the pairs before it, in order.
std::set<int> span_before(const Half& half, int layer) {
  std::set<int> span;
  for (std::vector<int> open = half.side[layer].sources; !open.empty();) {
    const int source = open.back();
    open.pop_back();
    if (half.twins[source] >= 0 || !span.insert(source).second) continue;
    open.insert(open.end(), half.side[source].sources.begin(), half.side[source].sources.end());
  }
  return span;
}

/// `first` is the layer of the first difference, or -1.
void describe_party(const Half& half, int first, const Side& other, char other_letter,
                    DiffParty& party) {
  for (int i = 0; i < half.side.size(); ++i) {
    const SideLayer& layer = half.side[i];
    if (half.twins[i] >= 0 || layer.is_input) continue;
    party.unpaired.push_back(
        {layer.info.name, layer.info.type, why_unpaired(half, i, other, other_letter)});
  }
  if (first < 0 || !half.side.graph) return;
  for (const int i : span_before(half, first)) {
    const SideLayer& layer = half.side[i];
    if (!layer.role.is_alias && !layer.is_input) party.suspects.push_back(layer.info.name);
  }
}

std::vector<std::string> clues_for(const Pairing& pairing, const std::vector<Twins>& convolutions,
                                   int first) {
  std::vector<std::string> clues;
  std::set<int> span = span_before({pairing.a, pairing.twin_of_a}, first);
  span.insert(first);
  for (const Twins& twins : convolutions) {
    for (const int i : span) {
      const Layer& layer = pairing.a.graph->layers[i];
      if (twins.a < layer.first_node || twins.a >= layer.end_node) continue;
      for (std::string& clue :
           convolution_clues(*pairing.a.graph, *pairing.b.graph, twins, layer.name)) {
        clues.push_back(std::move(clue));
      }
    }
  }
  if (pairing.a[first].is_input) {
    clues.emplace_back(
        "the recording was made from other input values. Give that array as the input");
  }
  if (!clues.empty() || !std::isfinite(pairing.error(first))) return clues;
  const auto [a, b] = lined_up(pairing.a[first].values, pairing.b[pairing.twin_of_a[first]].values);
  return value_clues(a, b);
}

/// Whether a pair's error is far more than rounding, and than what comes before it.
bool is_onset(const Pairing& pairing, const std::vector<double>& before, int layer) {
  constexpr double kUsualRounding = 1e-6;
  return pairing.twin_of_a[layer] >= 0 && pairing.a[layer].role.kind != "softmax" &&
         pairing.error(layer) > 10 * std::max(before[layer], kUsualRounding);
}

/// A difference can begin within the tolerance, and stay there or grow past it some layers later.
void note_quiet_onset(const Pairing& pairing, const std::vector<double>& before, int first,
                      Diff& diff) {
  if (first >= 0 && is_onset(pairing, before, first)) return;
  for (int i = 0; i < (first < 0 ? pairing.a.size() : first); ++i) {
    if (!is_onset(pairing, before, i) || (first >= 0 && !pairing.a.precedes(i, first))) continue;
    diff.clues.push_back(fmt::format(
        "the error jumps {} the tolerance at '{}', to {:.1e}, which is more than rounding explains",
        first < 0 ? "within" : "earlier, within", pairing.a[i].info.name, pairing.error(i)));
    return;
  }
}

/// The error that a softmax makes of mere rounding in its logits, which grows with their size. 0
/// for any other layer, or where more than rounding comes before it.
double rounding_in_softmax(const Side& side, int layer, const std::vector<double>& before) {
  constexpr double kMostRounding = 1e-5;
  // Probabilities that underflow no longer show how far apart the logits are.
  constexpr double kWidestSpread = 1000;
  const SideLayer& softmax = side[side[layer].base];
  const double rounding = before[side[layer].base];
  if (softmax.role.kind != "softmax" || softmax.values.has_negatives || rounding > kMostRounding ||
      softmax.values.stored.size() == 0) {
    return 0;
  }
  const float least = std::ranges::min(softmax.values.stored.values());
  return rounding * (least > 0 ? -std::log(least) : kWidestSpread);
}

/// Quantisers scale channels up in one layer and down in the next. The layers between then differ
/// far more than the outputs do, and what rescaling leaves is the error that matters.
void discount_equalisation(const Pairing& pairing, const std::vector<int>& layers, Diff& diff) {
  constexpr double kExplained = 4;
  const auto rescaled = [&](int i) {
    return std::min(pairing.error(i),
                    rescaled_error(pairing.a[i].values, pairing.b[pairing.twin_of_a[i]].values));
  };
  const int worst = std::ranges::max(layers, {}, [&](int i) { return pairing.error(i); });
  const double error = pairing.error(worst);
  const auto stays_close = [&](const LayerPair& pair) {
    return pair.is_output && kExplained * pair.discrepancy.error < error;
  };
  if (!std::isfinite(error) || error < 0.1 || std::ranges::none_of(diff.pairs, stays_close) ||
      kExplained * rescaled(worst) > error) {
    return;
  }
  Pairing discounted = pairing;
  for (const int i : layers) discounted.found[i].error = rescaled(i);
  const std::vector<double> before = discounted.errors_before();
  for (size_t place = 0; place < layers.size(); ++place) {
    diff.pairs[place].rescaled_error = discounted.error(layers[place]);
    diff.pairs[place].error_before = before[layers[place]];
  }
}

size_t place_of_drawn(const Diff& diff, const std::string& name) {
  if (name.empty()) {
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

void report(const Pairing& pairing, const std::vector<Twins>& convolutions, bool swapped,
            const std::string& drawn, Diff& diff) {
  const std::vector<double> before = pairing.errors_before();
  std::vector<bool> reaches_output(pairing.a.size());
  for (const SideLayer& layer : pairing.a.layers) {
    if (layer.is_output) reaches_output[layer.base] = true;
  }
  std::vector<int> layers;
  bool only_inputs = true;
  for (int i = 0; i < pairing.a.size(); ++i) {
    if (pairing.twin_of_a[i] < 0) continue;
    layers.push_back(i);
    only_inputs = only_inputs && pairing.a[i].is_input;
    const bool is_strict = diff.tolerance < kDiffTolerance;
    const double allowed =
        std::max(diff.tolerance, is_strict ? 0 : rounding_in_softmax(pairing.a, i, before));
    LayerPair& pair = diff.pairs.emplace_back(
        LayerPair{pairing.a[i].info, pairing.b[pairing.twin_of_a[i]].info, pairing.found[i],
                  pairing.error(i) <= allowed, before[i], reaches_output[pairing.a[i].base]});
    if (swapped) std::swap(pair.a, pair.b);
  }
  if (only_inputs) {
    fail("{} and {} have no layer in common, by values, name or shape, so nothing can be compared",
         diff.a.name, diff.b.name);
  }
  discount_equalisation(pairing, layers, diff);
  find_differences(diff);

  const int first = diff.first_difference ? layers[*diff.first_difference] : -1;
  describe_party({pairing.a, pairing.twin_of_a}, first, pairing.b, swapped ? 'A' : 'B',
                 swapped ? diff.b : diff.a);
  describe_party({pairing.b, pairing.twin_of_b}, first < 0 ? -1 : pairing.twin_of_a[first],
                 pairing.a, swapped ? 'B' : 'A', swapped ? diff.a : diff.b);
  if (first >= 0) {
    diff.clues = clues_for(pairing, convolutions, first);
  }
  note_quiet_onset(pairing, before, first, diff);

  diff.drawn = place_of_drawn(diff, drawn);
  const int shown = layers[diff.drawn];
  const auto [a, b] = lined_up(pairing.a[shown].values, pairing.b[pairing.twin_of_a[shown]].values);
  // Copies, as the values may be a caller's.
  diff.drawn_a = Tensor(a.shape(), a.values());
  diff.drawn_b = Tensor(b.shape(), b.values());
  if (swapped) std::swap(diff.drawn_a, diff.drawn_b);
}

}  // namespace cnnscope::diffing
