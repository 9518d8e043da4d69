#pragma once

#include <vector>

#include "graph/build.h"

// Gathers and scatters at constant indices. They become slices, joins and tables of taps, through
// which positions and receptive fields can be followed.
namespace cnnscope::build {

/// The positions along one axis, in the order given.
Expr take_known(const Expr& x, const Expr& indices, int axis);

/// What indices name, with the data seen as `blocks` matrices of `count` rows, all picked alike.
class KnownRows {
 public:
  /// Each index replaces one coordinate of its own position.
  static KnownRows by_element(const Shape& data, const Expr& indices, int axis);
  /// The indices' last axis holds coordinates on the data's leading axes, after any batch axes.
  static KnownRows by_coordinates(const Shape& data, const Expr& indices, int batch_axes);

  /// The values picked, in order, in no particular shape.
  Expr gathered(const Expr& x) const;
  Expr overwritten(const Expr& x, const Expr& updates) const;

 private:
  KnownRows(const Shape& data, std::vector<int64_t> picked, int64_t count, int64_t width);

  std::vector<int64_t> picked_;
  int64_t count_;
  int64_t width_;
  int64_t blocks_ = 1;
};

}  // namespace cnnscope::build
