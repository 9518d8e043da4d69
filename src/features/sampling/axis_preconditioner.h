#pragma once

#include "core/least_squares.h"
#include "features/sampling/convolution_matrix.h"

namespace cnnscope {

/// Gives the preconditioner that takes no gain of A'A to be below `floor` times the largest.
using PreconditionerFamily = std::function<TensorFunction(double floor)>;

/// A frequency-domain inverse of A'A + regularization, for a convolution A. In place of Fourier's
/// waves, which take the image to be periodic, it uses the eigenvectors of what A does along each
/// axis, padding and stride included. So it is exact for a separable kernel, such as a Gaussian.
/// Returns an empty function where it would cost the answer its least norm.
PreconditionerFamily axis_preconditioner(const ConvolutionShape& shape, const Tensor& kernel,
                                         const LinearMap& map, double regularization);

/// Roughly how many multiply-adds it takes to make one; infinite where it does not apply.
double cost_of_axis_preconditioner(const ConvolutionShape& shape);

}  // namespace cnnscope
