#pragma once

#include <functional>

#include "cnnscope/tensor.h"

namespace cnnscope {

using TensorFunction = std::function<Tensor(const Tensor&)>;

/// A matrix A that is known only by its products. Neither function's result is written to.
struct LinearMap {
  TensorFunction forward;
  TensorFunction adjoint;
};

struct LeastSquaresOptions {
  /// Minimises |A x - y|^2 + regularization |x|^2.
  double regularization = 0;
  /// Stops once the residual is this share of |y|, or no direction lowers it by that share.
  double tolerance = 1e-7;
  int max_iterations = 2000;
  /// Zeros if empty. The part of it that A maps to zero stays in the answer.
  Tensor start = {};
  /// A symmetric approximation to the inverse of A'A + regularization. Where that is singular, the
  /// answer has the least norm only if the two share their eigenvectors.
  TensorFunction preconditioner = {};
  /// The preconditioner is close to that inverse, in scale too, so it can tell how much is left to
  /// gain. The solver then also stops once that is within the tolerance.
  bool trusts_preconditioner = false;
};

struct LeastSquaresResult {
  Tensor x;
  /// |A x - y| / |y|, computed afresh from x.
  double residual = 0;
  int iterations = 0;
  /// A small residual does not make x accurate: that depends on A's condition.
  bool converged = false;
};

/// Conjugate gradients on the normal equations (CGLS). From zeros, it finds the least-squares
/// answer of least norm. Uses the caller's ThreadScope, and does not depend on its size.
LeastSquaresResult solve_least_squares(const LinearMap& map, const Tensor& y,
                                       const LeastSquaresOptions& options = {});

/// The sum of products of two tensors of one size.
double dot_product(const Tensor& a, const Tensor& b);
/// |got - wanted| / |wanted|, or |got| where `wanted` is all zeros.
double relative_distance(const Tensor& got, const Tensor& wanted);

}  // namespace cnnscope
