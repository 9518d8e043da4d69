#pragma once

#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "cnnscope/diff.h"
#include "cnnscope/layer.h"
#include "features/diff/candidates.h"
#include "graph/quantization.h"

// Compares two layers' values, whatever the order of their axes.
namespace cnnscope::diffing {

inline constexpr double kIncomparable = std::numeric_limits<double>::infinity();
/// Layers that are this close are taken to hold the same values, whatever the user's tolerance.
inline constexpr double kSameValues = kDiffTolerance;
/// That of opposite values.
inline constexpr double kLargestError = 2;

/// One order in which a layer's axes may line up with its twin's.
struct AxisOrder {
  /// Of the stored tensor's axes.
  Axes axes;
  /// Without those of 1.
  Shape extents;
  /// The values at a few places, which depend only on how many values there are.
  std::vector<float> sample;
  /// Of the sample's finite values.
  double norm = 0;
  /// The values come in the order in which a user gets them.
  bool is_natural = false;
};

struct Values {
  Values() = default;
  /// With `layout_known`, the layer's channel axis is trusted. Otherwise the first or second axis
  /// may hold the channels too.
  Values(const LayerValues& layer, bool layout_known);

  /// Layers that hold the same values share one of these. A constant layer has none.
  Keys keys() const;

  /// float32.
  Tensor stored;
  /// The likeliest comes first, and has its channels last.
  std::vector<AxisOrder> orders;
  /// All sampled values are the same, so that agreeing with it proves nothing.
  bool is_constant = true;
  bool has_negatives = false;
  /// It is an output map of one channel, which every layout holds in the same order.
  bool has_one_order = false;
};

/// The orders under which two layers are most alike, judged by their samples.
struct Alignment {
  double error = kIncomparable;
  /// -1 where the shapes cannot be compared.
  int order_a = -1;
  int order_b = -1;
  /// False where one has axes that the other has merged.
  bool same_shape = false;

  bool comparable() const { return order_a >= 0; }
};

Alignment align(const Values& a, const Values& b);
/// Nothing unless the two hold the same values, which a few of them usually disprove.
std::optional<Alignment> align_if_same(const Values& a, const Values& b);
/// Both as dense arrays, which have one shape and their channels last if they are comparable.
std::pair<Tensor, Tensor> lined_up(const Values& a, const Values& b);
/// B's values in the shape and order in which A's are stored. They must be comparable.
Tensor stored_like(const Values& a, const Values& b);
/// `values` in `shape`, whose axes in the order `to` line up with their own in the order `from`.
Tensor carried(const Tensor& values, const Axes& from, const Axes& to, const Shape& shape);
/// Reads every value.
Discrepancy measure(const Values& a, const Values& b);
/// For two arrays of one shape.
Discrepancy measure(const Tensor& a, const Tensor& b);

/// The error that is left when each of b's channels is scaled to fit a's. They must be comparable.
/// Infinite where there are too few positions to tell.
double rescaled_error(const Values& a, const Values& b);

/// The real values that integers stand for. Without `codes`, the values as they are.
Tensor dequantized(const Tensor& values, const std::optional<IntegerCodes>& codes);
Shape without_unit_axes(Shape shape);

}  // namespace cnnscope::diffing
