#pragma once

namespace cnnscope {

/// Takes a place along one axis from one frame to another, such as from a map to the input. In
/// each frame cell i runs from i to i + 1, so its centre is i + 0.5.
struct Affine {
  double scale = 1;
  double shift = 0;

  double operator()(double place) const { return scale * place + shift; }
  Affine inverse() const { return {1 / scale, -shift / scale}; }
  Affine then(const Affine& next) const { return {scale * next.scale, next(shift)}; }
};

}  // namespace cnnscope
