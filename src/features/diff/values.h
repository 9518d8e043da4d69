#pragma once

#include <limits>
#include <utility>
#include <vector>

#include "cnnscope/diff.h"
#include "cnnscope/layer.h"

// Compares two layers' values, whatever the order of their axes.
namespace cnnscope::diffing {

inline constexpr double kIncomparable = std::numeric_limits<double>::infinity();

/// One order in which a layer's axes may line up with its twin's.
struct Reading {
  /// Of the stored tensor's axes.
  Axes order;
  /// Without those of 1.
  Shape extents;
  /// The values at a few places, which depend only on how many values there are.
  std::vector<float> sample;
  /// The values come in the order in which a user gets them.
  bool is_natural = false;
};

struct Values {
  Values() = default;
  /// With `layout_known`, the layer's channel axis is trusted. Otherwise the first or second axis
  /// may hold the channels too.
  Values(const LayerValues& layer, bool layout_known);

  /// float32.
  Tensor stored;
  /// The likeliest comes first, and has its channels last.
  std::vector<Reading> readings;
  /// All sampled values are the same, so that agreeing with it proves nothing.
  bool is_flat = true;
  bool has_negatives = false;
  /// It is an output map of one channel, which every layout holds in the same order.
  bool has_one_order = false;
};

/// The readings under which two layers are most alike, judged by their samples.
struct Fit {
  double error = kIncomparable;
  /// -1 where the shapes cannot be compared.
  int reading_a = -1;
  int reading_b = -1;
  /// False where one has axes that the other has merged.
  bool same_shape = false;

  bool comparable() const { return reading_a >= 0; }
};

Fit best_fit(const Values& a, const Values& b);
/// Both as dense arrays, which have one shape and their channels last if they are comparable.
std::pair<Tensor, Tensor> lined_up(const Values& a, const Values& b);
/// Reads every value.
Discrepancy measure(const Values& a, const Values& b);

/// The error that is left when each of b's channels is scaled to fit a's. They must be comparable.
/// Infinite where there are too few positions to tell.
double rescaled_error(const Values& a, const Values& b);

Shape without_unit_axes(Shape shape);

}  // namespace cnnscope::diffing
