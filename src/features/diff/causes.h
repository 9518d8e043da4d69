#pragma once

#include <set>
#include <vector>

#include "features/diff/splice.h"

namespace cnnscope::diffing {

inline constexpr float kLargestFloat16 = 65504;

/// Whether the kernels hold float16 values, which no format's graph says otherwise.
bool has_float16_kernels(const Graph& graph);

/// What a piece's runs show of the reason for its error.
class Symptoms {
 public:
  /// `in_float16` says that only B is a float16 model. `near_boxes`, that the piece's values may be
  /// a detector's table.
  Symptoms(const Piece& piece, bool in_float16, bool near_boxes);

  void add(const Piece::Result& result);
  /// Whether the last run would have been infinite in B's own runtime.
  bool overflows() const { return overflows_; }
  /// Sets the cause and the evidence of a culprit that has its error. `layers` are its own, in A.
  void diagnose(const Pairing& pairing, const std::vector<ConvolutionMatch>& convolutions,
                const std::set<int>& layers, Culprit& culprit) const;

 private:
  /// How the values that reach a quantiser fare in it.
  struct StepUse {
    void add(const Tensor& values, const Quantizer& quantizer, bool may_rectify);

    /// Sums of squares: of the values, and of what clipping and rounding take from them.
    double whole = 0;
    double clipped = 0;
    double rounded = 0;
    int64_t count = 0;
    int64_t not_zero = 0;
    int64_t outside = 0;
    float lowest = 0;
    float highest = 0;
  };

  const Piece& piece_;
  bool in_float16_;
  bool near_boxes_;
  std::vector<StepUse> uses_;
  float peak_ = 0;
  bool overflows_ = false;
  /// The largest coordinate, where its values are boxes beside scores.
  float box_peak_ = 0;
};

}  // namespace cnnscope::diffing
