// Pairs layers with arrays, which have no graph: by their values, their names, and their order.
#include <algorithm>

#include "features/diff/pairing.h"

namespace cnnscope::diffing {
namespace {

/// Keeps apart layers that hold the same values, by how far along each side they are.
double nearness_in_order(const Pairing& pairing, int i, int j) {
  return -std::abs(1.0 * i / pairing.a.size() - 1.0 * j / pairing.b.size());
}

int likeness_to_array(const SideLayer& layer, const SideLayer& array) {
  const std::string& name = array.info.name;
  const bool is_input_name = name == "input" || name == "inputs" || name == "x";
  return std::max(name_likeness(layer.info.name, name), layer.is_input && is_input_name ? 1 : 0);
}

/// Whether the two have the same channels and other sizes, as another padding gives.
bool are_resized_maps(const SideLayer& layer, const SideLayer& array) {
  const Shape& ours = layer.values.readings[0].extents;
  return std::ranges::any_of(array.values.readings, [&](const Reading& reading) {
    const Shape& theirs = reading.extents;
    return ours.size() > 1 && ours.size() == theirs.size() && ours.back() == theirs.back();
  });
}

void pair_equal_arrays(Pairing& pairing) {
  pairing.join_best([&](int i, int j) -> std::optional<double> {
    const SideLayer& x = pairing.a[i];
    const SideLayer& y = pairing.b[j];
    if (x.values.is_flat || y.values.is_flat) return {};
    const Fit fit = best_fit(x.values, y.values);
    if (fit.error > kSameValues) return {};
    return 8 * likeness_to_array(x, y) + 4 * fit.same_shape - x.role.is_alias +
           0.1 * agreeing_digits(fit.error, 7) + 0.01 * nearness_in_order(pairing, i, j);
  });
}

/// The output of A that has exactly this array's name, or -1.
int output_named_as(const Pairing& pairing, int j) {
  for (int i = 0; i < pairing.a.size(); ++i) {
    if (pairing.a[i].is_output && pairing.a[i].info.name == pairing.b[j].info.name) return i;
  }
  return -1;
}

/// An output that lost its last step holds an earlier layer's values, and must not pass as those.
void pair_named_outputs(Pairing& pairing) {
  for (int j = 0; j < pairing.b.size(); ++j) {
    const int output = output_named_as(pairing, j);
    if (output < 0 || pairing.twin_of_a[output] >= 0) continue;
    pairing.part(pairing.twin_of_b[j]);
    pairing.join(output, j);
  }
}

/// Automatic names, such as conv2d_7, may belong to other layers than they do in the model.
bool names_mislead(const Pairing& pairing) {
  int balance = 0;
  for (int j = 0; j < pairing.b.size(); ++j) {
    const auto is_named = [&](const SideLayer& layer) {
      return name_likeness(layer.info.name, pairing.b[j].info.name) > 0;
    };
    const int i = pairing.twin_of_b[j];
    if (i < 0 || std::ranges::none_of(pairing.a.layers, is_named)) continue;
    if (output_named_as(pairing, j) >= 0 && !is_named(pairing.a[i])) continue;
    balance += is_named(pairing.a[i]) ? 1 : -1;
  }
  return balance < 0;
}

void pair_like_names(Pairing& pairing) {
  pairing.join_best([&](int i, int j) -> std::optional<double> {
    const int likeness = likeness_to_array(pairing.a[i], pairing.b[j]);
    if (likeness == 0) return {};
    const Fit fit = best_fit(pairing.a[i].values, pairing.b[j].values);
    if (likeness < 2 && !fit.comparable() && !are_resized_maps(pairing.a[i], pairing.b[j]))
      return {};
    // Of the tensors inside one layer, the last is its result.
    return 8 * likeness + fit.comparable() + agreeing_digits(fit.error, 4) +
           0.5 * j / pairing.b.size();
  });
}

/// What pairing a layer with an array is worth when only their order is left to go by.
double worth_in_order(const Pairing& pairing, int i, int j) {
  if (!pairing.are_free(i, j)) return pairing.twin_of_a[i] == j ? 100 : 0;
  const SideLayer& x = pairing.a[i];
  const SideLayer& y = pairing.b[j];
  const Fit fit = best_fit(x.values, y.values);
  if (fit.comparable()) {
    return 1 + 2 * agreeing_digits(fit.error, 4) + 0.5 * fit.same_shape +
           0.5 * (x.values.has_negatives == y.values.has_negatives) - 0.3 * x.role.continues -
           0.6 * x.role.is_alias - 0.8 * x.is_input;
  }
  return !x.role.is_alias && !x.is_input && are_resized_maps(x, y) ? 0.5 : 0;
}

/// The alignment of the two sequences that is worth most, and of equal ones the earliest.
void pair_in_order(Pairing& pairing) {
  if (std::ranges::count(pairing.twin_of_b, -1) == 0) return;
  const int rows = pairing.a.size();
  const int columns = pairing.b.size();
  std::vector<std::vector<double>> best(rows + 1, std::vector<double>(columns + 1));
  for (int i = rows - 1; i >= 0; --i) {
    for (int j = columns - 1; j >= 0; --j) {
      best[i][j] = std::max(
          {best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + worth_in_order(pairing, i, j)});
    }
  }
  for (int i = 0, j = 0; i < rows && j < columns;) {
    const double worth = worth_in_order(pairing, i, j);
    if (worth > 0 && best[i][j] == best[i + 1][j + 1] + worth) {
      if (pairing.are_free(i, j)) pairing.join(i, j);
      ++i;
      ++j;
    } else if (best[i][j] == best[i + 1][j]) {
      ++i;
    } else {
      ++j;
    }
  }
}

}  // namespace

void pair_with_recording(Pairing& pairing) {
  pair_equal_arrays(pairing);
  const bool trusts_names = !names_mislead(pairing);
  if (trusts_names) pair_like_names(pairing);
  pair_in_order(pairing);
  part_spurious(pairing, [&](int i) {
    return trusts_names && pairing.a[i].info.name == pairing.b[pairing.twin_of_a[i]].info.name;
  });
  if (trusts_names) pair_named_outputs(pairing);
}

}  // namespace cnnscope::diffing
