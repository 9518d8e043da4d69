#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "features/diff/convolutions.h"
#include "features/diff/side.h"

namespace cnnscope::diffing {

/// Layers that are this close are taken to hold the same values, whatever the user's tolerance.
inline constexpr double kSameValues = kDiffTolerance;

/// Which layers of two sides are twins. `a` is a model, unless both are recordings.
class Pairing {
 public:
  Pairing(const Side& first, const Side& second)
      : a(first), b(second), twin_of_a(a.size(), -1), twin_of_b(b.size(), -1), found(a.size()) {}

  /// Pairs two layers that are free, and measures the pair.
  void join(int layer_a, int layer_b);
  void part(int layer_a);
  bool are_free(int layer_a, int layer_b) const {
    return twin_of_a[layer_a] < 0 && twin_of_b[layer_b] < 0;
  }
  double error(int layer_a) const { return found[layer_a].error; }
  /// By layer of A: the largest error among the nearest pairs that lead to it.
  std::vector<double> errors_before() const;

  /// How good a pair of free layers would be, or nothing if it cannot be one.
  using Judge = std::function<std::optional<double>(int layer_a, int layer_b)>;
  /// Joins the best first. Between two models, no pair may cross another of its stage.
  void join_best(const Judge& judge);

  const Side& a;
  const Side& b;
  /// By layer, the other side's layer, or -1.
  std::vector<int> twin_of_a;
  std::vector<int> twin_of_b;
  /// By layer of A.
  std::vector<Discrepancy> found;

 private:
  bool crosses(int layer_a, int layer_b) const;
};

/// 2 for equal names, 1 where one is a whole part of the other's path, and otherwise 0.
int name_likeness(const std::string& a, const std::string& b);
/// The number of decimal digits in which two layers with this error agree, up to `most`.
double agreeing_digits(double error, double most);

/// Parts the pairs that differ far more than those before and after them: such layers are steps of
/// two ways to compute one thing. `is_sure` exempts a layer of A.
void part_spurious(Pairing& pairing, const std::function<bool(int)>& is_sure);

void pair_models(Pairing& pairing, const std::vector<Twins>& convolutions);
/// Where `b` is a recording.
void pair_with_recording(Pairing& pairing);

}  // namespace cnnscope::diffing
