#pragma once

#include "core/least_squares.h"
#include "features/sampling/convolution_matrix.h"

// Direct solvers, which factor A'A + regularization in double precision. Each returns a function
// from the convolution's output to the least-squares answer of least norm.
namespace cnnscope {

/// Finds the input, by a sparse factorisation.
TensorFunction factor_for_input(const ConvolutionShape& shape, const Tensor& kernel,
                                double regularization);
/// Roughly how many multiply-adds that takes.
double cost_to_factor_for_input(const ConvolutionShape& shape);

/// Finds the kernel, by a dense factorisation for each group.
TensorFunction factor_for_kernel(const ConvolutionShape& shape, const Tensor& input,
                                 double regularization);

}  // namespace cnnscope
