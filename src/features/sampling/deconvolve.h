#pragma once

#include "features/sampling/convolution_matrix.h"

// Each solves conv(input, kernel) = output for one operand, and says how far the answer can be
// trusted. They use the caller's ThreadScope.
namespace cnnscope {

ops::Solution solve_for_input(const ConvolutionShape& shape, const Tensor& kernel,
                              const Tensor& output, const ops::SolveOptions& options);
ops::Solution solve_for_kernel(const ConvolutionShape& shape, const Tensor& input,
                               const Tensor& output, double regularization);

}  // namespace cnnscope
