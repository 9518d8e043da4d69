#include "core/error.h"
#include "core/threads.h"
#include "features/sampling/deconvolve.h"
#include "features/sampling/ops_windows.h"

namespace cnnscope::ops {
namespace {

ConvolutionShape shape_of(const Shape& input, const Shape& kernel, const ConvOptions& options) {
  return {input, kernel, conv_window(input, kernel, options), options.groups};
}

}  // namespace

SparseMatrix conv_matrix(const Tensor& kernel, const Shape& input_shape,
                         const ConvOptions& options) {
  return within("conv_matrix", [&] {
    const ThreadScope scope(options.threads);
    return convolution_matrix(shape_of(input_shape, kernel.shape(), options), kernel);
  });
}

Solution deconvolve(const Tensor& y, const Tensor& kernel, const Shape& input_shape,
                    const ConvOptions& options, const SolveOptions& solve) {
  return within("deconvolve", [&] {
    const ThreadScope scope(options.threads);
    return solve_for_input(shape_of(input_shape, kernel.shape(), options), kernel, y, solve);
  });
}

Solution estimate_kernel(const Tensor& x, const Tensor& y, const Shape& size,
                         const ConvOptions& options, double regularization) {
  return within("estimate_kernel", [&] {
    const ThreadScope scope(options.threads);
    Shape kernel = per_axis(size, spatial_rank(x.shape()), "size");
    spatial_rank(y.shape());
    if (options.groups < 1 || x.shape().back() % options.groups != 0) {
      fail("{} channels do not divide into {} groups", x.shape().back(), options.groups);
    }
    kernel.insert(kernel.end(), {x.shape().back() / options.groups, y.shape().back()});
    return solve_for_kernel(shape_of(x.shape(), kernel, options), x, y, regularization);
  });
}

}  // namespace cnnscope::ops
