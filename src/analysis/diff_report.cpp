#include "analysis/diff_report.h"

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

/// The nearest paired layer that this one leads to within its stage, or -1.
int next_paired(const Half& half, int layer) {
  for (int i = layer + 1; i < half.side.size(); ++i) {
    if (half.twins[i] >= 0 && half.side.precedes(layer, i) &&
        half.side[i].role.stage == half.side[layer].role.stage) {
      return i;
    }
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
  if (role.kind == "lone convolution") {
    return fmt::format("from a convolution or dense layer that {} does not have", other_letter);
  }
  const int next = next_paired(half, layer);
  if (next >= 0 && role.continues && half.side[next].role.origin == role.origin) {
    return fmt::format(
        "{} folds it into one layer with the normalisation, bias or scaling after it",
        other_letter);
  }
  if (role.kind == "pad")
    return fmt::format("padding, which is no layer of its own in {}", other_letter);
  if (role.kind == "reshape") {
    return fmt::format("reshapes, which {} does not do here, or in another order", other_letter);
  }
  if (next >= 0)
    return fmt::format("a step towards a later pair, which {} does not show", other_letter);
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

/// A difference can begin within the tolerance, and grow past it some layers later.
void note_earlier_onset(const Pairing& pairing, const std::vector<double>& before, int first,
                        Diff& diff) {
  constexpr double kRoundingError = 1e-6;
  if (10 * before[first] < pairing.error(first)) return;
  for (int i = first - 1; i >= 0; --i) {
    if (pairing.twin_of_a[i] < 0 || !pairing.a.precedes(i, first) ||
        pairing.error(i) < 10 * std::max(before[i], kRoundingError)) {
      continue;
    }
    diff.clues = {fmt::format(
        "much of this error is inherited. It began within the tolerance at '{}', with {:.1e}",
        pairing.a[i].info.name, pairing.error(i))};
    return;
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
    const double jump = pair.discrepancy.error - pair.error_before;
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
    LayerPair& pair = diff.pairs.emplace_back(LayerPair{
        pairing.a[i].info, pairing.b[pairing.twin_of_a[i]].info, pairing.found[i],
        pairing.error(i) <= diff.tolerance, before[i], reaches_output[pairing.a[i].base]});
    if (swapped) std::swap(pair.a, pair.b);
  }
  if (only_inputs) {
    fail("{} and {} have no layer in common, by values, name or shape, so nothing can be compared",
         diff.a.name, diff.b.name);
  }
  find_differences(diff);

  const int first = diff.first_difference ? layers[*diff.first_difference] : -1;
  describe_party({pairing.a, pairing.twin_of_a}, first, pairing.b, swapped ? 'A' : 'B',
                 swapped ? diff.b : diff.a);
  describe_party({pairing.b, pairing.twin_of_b}, first < 0 ? -1 : pairing.twin_of_a[first],
                 pairing.a, swapped ? 'B' : 'A', swapped ? diff.a : diff.b);
  if (first >= 0) {
    diff.clues = clues_for(pairing, convolutions, first);
    note_earlier_onset(pairing, before, first, diff);
  }

  diff.drawn = place_of_drawn(diff, drawn);
  const int shown = layers[diff.drawn];
  const auto [a, b] = lined_up(pairing.a[shown].values, pairing.b[pairing.twin_of_a[shown]].values);
  // Copies, as the values may be a caller's.
  diff.drawn_a = Tensor(a.shape(), a.values());
  diff.drawn_b = Tensor(b.shape(), b.values());
  if (swapped) std::swap(diff.drawn_a, diff.drawn_b);
}

}  // namespace cnnscope::diffing
