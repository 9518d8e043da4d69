// Pairing finds each layer's twin: the layer of the other model that should hold the same values.
// Exporters rename, fold, split and reorder layers, and after a fault no values agree, so neither
// names nor values can decide alone. Passes go from the strongest evidence to the weakest, and each
// scores the layers that are still unpaired and joins the best first.
//
// 1. Convolutions are matched by their kernels (convolutions.h). They cut both models into stages.
// 2. Layers with the same values are paired.
// 3. The rest are paired by their roles within a stage (pair_models.cpp). A recording has no graph,
//    so its arrays go by their names and then by their order (pair_recording.cpp).
// 4. A real difference lasts. A pair whose error is gone again in the next pairs is spurious: two
//    steps of different ways to compute one thing. It is dropped.
// 5. Outputs are paired whatever came before, so that a difference between them always shows.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "features/diff/convolutions.h"
#include "features/diff/trace.h"

namespace cnnscope::diffing {

/// `a` is a model, unless both are recordings.
struct Pairing {
  Trace a;
  Trace b;

  /// Joins the layers that the user named, for good.
  void pin(const std::vector<Candidate>& chosen);
  /// Pairs two layers in place of any twins that they had, and measures the pair.
  void join(int layer_a, int layer_b);
  /// Does nothing for -1, or for a layer that is unpaired.
  void drop(int layer_a);

  using KeysOf = std::function<Keys(const Trace& trace, int layer)>;
  /// The layers that share a key, whether paired or not.
  std::vector<Candidate> candidates(const KeysOf& keys_of) const;
  /// How good a pair would be, or nothing if it cannot be one.
  using Score = std::function<std::optional<double>(const TracedLayer& x, const TracedLayer& y)>;
  /// Best first, and of equal ones the earliest.
  std::vector<Candidate> ranked(const KeysOf& keys_of, const Score& score) const;
  /// Joins unpaired layers, best first.
  void join_best(const KeysOf& keys_of, const Score& score);
};

/// A key that twins share. Unpaired layers all have one other.
size_t pair_key(const Trace& trace, int layer);

/// By layer: the largest error among the nearest pairs that lead to it.
std::vector<double> errors_before(const Trace& trace);
/// By layer: the first of the layers that depend on it to pass `test`, or the trace's size.
std::vector<int> first_dependants(const Trace& trace,
                                  const std::function<bool(int source, int reader)>& test);
std::vector<int> next_paired(const Trace& trace);

/// 2 for equal names, 1 where one is a whole part of the other's path, and otherwise 0.
int name_likeness(const std::string& a, const std::string& b);
/// The number of decimal digits in which two layers with this error agree, up to `most`.
double agreeing_digits(double error, double most);
/// Beyond this many, agreement is float32's rounding.
inline constexpr double kFloatDigits = 7;
/// Beyond this many, layers that differ are plainly related, and other evidence should decide.
inline constexpr double kTellingDigits = 4;

using Preference =
    std::function<std::optional<double>(const TracedLayer&, const TracedLayer&, const Alignment&)>;
/// Where several layers hold the same values, `preference` chooses among them, or refuses one.
void pair_equal_values(Pairing& pairing, const Preference& preference);
/// `are_certain` exempts a pair.
void drop_spurious(Pairing& pairing,
                   const std::function<bool(const TracedLayer&, const TracedLayer&)>& are_certain);

void pair_models(Pairing& pairing, const std::vector<ConvolutionMatch>& convolutions);
/// Where `b` is a recording.
void pair_with_recording(Pairing& pairing);

}  // namespace cnnscope::diffing
