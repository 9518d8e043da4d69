#pragma once

#include "cnnscope/diff.h"
#include "render/page.h"

// The two parts of a diff's figure, which share a width and the coolwarm colours.
namespace cnnscope {

inline constexpr int64_t kDiffWidth = 1092;
inline constexpr int64_t kDiffLine = 24;
inline constexpr uint8_t kAgreeingInk = ink::kLevels * 2 / 10;
inline constexpr uint8_t kDifferingInk = ink::kLevels * 8 / 10;

/// Rows for one pair's A, B and difference: maps, or bars where it has no height.
class PairRows {
 public:
  /// The drawn pair must have values.
  explicit PairRows(const Diff& diff);

  int64_t height() const { return row_top(0, apart_ ? 3 : 2); }
  /// What the colours of the difference mean, if it is drawn as maps.
  std::optional<ScaleLabels> scale() const;
  void draw(Canvas& canvas, int64_t left, int64_t top) const;

 private:
  int64_t row_top(int64_t top, int row) const;
  void draw_maps(Canvas& canvas, int64_t left, int64_t top) const;

  /// (height, width, channels). `apart_` is empty where the shapes differ.
  Tensor a_;
  Tensor b_;
  Tensor apart_;
  bool has_maps_;
  /// The difference at the ends of the colour scale.
  float peak_ = 1;
  double zoom_;
  int64_t row_height_;
};

}  // namespace cnnscope
