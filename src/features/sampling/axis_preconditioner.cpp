#include "features/sampling/axis_preconditioner.h"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/random.h"
#include "core/shape.h"
#include "core/threads.h"
#include "runtime/function.h"

namespace cnnscope {
namespace {

using Eigen::MatrixXd;

/// Below this share of the largest gain, float32 holds nothing of the input.
constexpr double kLostGain = 1e-12;

/// For each input channel, a column: the sum over its filters of the product of each two taps. The
/// row is row-major over (tap, other tap) of the first axis, of the second, and so on.
MatrixXd tap_products(const ConvolutionShape& c, const Tensor& kernel) {
  const Shape sizes(c.kernel.begin(), c.kernel.end() - 2);
  Shape second = strides_of(sizes);
  Shape first = second;
  for (size_t i = 0; i < sizes.size(); ++i) {
    second[i] *= second[i];
    first[i] = second[i] * sizes[i];
  }
  MatrixXd products = MatrixXd::Zero(c.taps() * c.taps(), c.input.back());
  for (int64_t channel = 0; channel < products.cols(); ++channel) {
    const auto filters = [&](int64_t tap) {
      const float* row =
          kernel.data() + (tap * c.inputs() + channel % c.inputs()) * c.kernel.back();
      return Eigen::Map<const Eigen::VectorXf>(row + channel / c.inputs() * c.outputs(),
                                               c.outputs());
    };
    for (int64_t a = 0; a < c.taps(); ++a) {
      for (int64_t b = 0; b < c.taps(); ++b) {
        products(offset_of(a, sizes, first) + offset_of(b, sizes, second), channel) =
            filters(a).cast<double>().dot(filters(b).cast<double>());
      }
    }
  }
  return products;
}

/// Sums `products` over the pairs of taps, with row i of `factors[axis]` weighting them
/// for that axis's position i. The result is row-major over (positions..., channels).
MatrixXd contracted(MatrixXd products, const std::vector<MatrixXd>& factors) {
  for (size_t axis = factors.size(); axis-- > 0;) {
    const int64_t pairs = factors[axis].cols();
    products.resize(pairs, products.size() / pairs);
    products = MatrixXd(factors[axis] * products).transpose();
  }
  return products;
}

/// Calls use(pair of taps, one's position, the other's) for each output along an axis.
template <class Use>
void for_each_tap_pair(const ConvolutionShape& c, size_t axis, const Use& use) {
  const WindowAxis& along = c.window[axis];
  for (int64_t output = 0; output < c.output[axis + 1]; ++output) {
    for (int64_t pair = 0; pair < along.size * along.size; ++pair) {
      const int64_t a = along.start(output) + pair / along.size * along.dilation;
      const int64_t b = along.start(output) + pair % along.size * along.dilation;
      if (std::min(a, b) >= 0 && std::max(a, b) < c.input[axis + 1]) use(pair, a, b);
    }
  }
}

/// As rows, the eigenvectors of A'A along one axis, with the other axes and channels summed out.
MatrixXd axis_waves(const ConvolutionShape& c, const MatrixXd& products, size_t axis) {
  std::vector<MatrixXd> keep;
  for (size_t i = 0; i < c.window.size(); ++i) {
    const int64_t size = c.window[i].size;
    MatrixXd& factor = keep.emplace_back(MatrixXd::Identity(size, size));
    factor.resize(1, size * size);
    if (i == axis) factor.setIdentity(size * size, size * size);
  }
  const MatrixXd weights = contracted(products.rowwise().sum(), keep);
  MatrixXd gram = MatrixXd::Zero(c.input[axis + 1], c.input[axis + 1]);
  for_each_tap_pair(c, axis,
                    [&](int64_t pair, int64_t a, int64_t b) { gram(a, b) += weights(pair); });
  return Eigen::SelfAdjointEigenSolver<MatrixXd>(gram).eigenvectors().transpose();
}

/// The diagonal of A'A in the basis of these waves.
MatrixXd wave_gains(const ConvolutionShape& c, const MatrixXd& products,
                    const std::vector<MatrixXd>& waves) {
  std::vector<MatrixXd> overlaps;
  for (size_t axis = 0; axis < waves.size(); ++axis) {
    const int64_t size = c.window[axis].size;
    MatrixXd& overlap = overlaps.emplace_back(MatrixXd::Zero(waves[axis].rows(), size * size));
    for_each_tap_pair(c, axis, [&](int64_t pair, int64_t a, int64_t b) {
      overlap.col(pair) += waves[axis].col(a).cwiseProduct(waves[axis].col(b));
    });
  }
  return contracted(products, overlaps);
}

/// The values in the order in which they are stored.
Tensor stored_as_tensor(const MatrixXd& matrix, Shape shape) {
  Tensor tensor(std::move(shape));
  std::copy_n(matrix.data(), matrix.size(), tensor.data());
  return tensor;
}

/// A plan of (x, weights) that scales each of x's waves by its weight.
std::shared_ptr<const Plan> plan_wave_filter(const Shape& input, const Shape& weights,
                                             const std::vector<MatrixXd>& waves) {
  return plan_function({input, weights}, [&](std::span<const build::Expr> in) {
    build::Expr x = in[0];
    const auto transform = [&](int axis, const MatrixXd& matrix) {
      const build::Expr basis =
          build::constant(*x.graph, stored_as_tensor(matrix, {matrix.cols(), matrix.rows()}));
      x = build::move_axis(build::matmul(build::move_axis(x, axis, -1), basis), -1, axis);
    };
    const int rank = static_cast<int>(waves.size());
    for (int axis = rank; axis >= 1; --axis) transform(axis, waves[axis - 1]);
    x = x * in[1];
    for (int axis = 1; axis <= rank; ++axis) transform(axis, waves[axis - 1].transpose());
    return std::vector{x};
  });
}

}  // namespace

PreconditionerFamily axis_preconditioner(const ConvolutionShape& shape, const Tensor& kernel,
                                         const LinearMap& map, double regularization) {
  const MatrixXd products = tap_products(shape, kernel);
  std::vector<MatrixXd> waves(shape.window.size());
  parallel_for(std::ssize(waves),
               [&](int64_t axis) { waves[axis] = axis_waves(shape, products, axis); });
  const MatrixXd gains = wave_gains(shape, products, waves);
  Shape each = shape.input;
  each[0] = 1;
  const auto filter = [plan = plan_wave_filter(shape.input, each, waves)](const Tensor& x,
                                                                          const Tensor& weights) {
    return plan->run(std::vector{x, weights})[0];
  };

  if (regularization == 0) {
    const Tensor noise = uniform_tensor(shape.input, -1, 1, 0);
    const double mismatch = relative_distance(filter(noise, stored_as_tensor(gains, each)),
                                              map.adjoint(map.forward(noise)));
    if (!(mismatch < 1e-5)) return {};
  }
  return [=, most = gains.maxCoeff()](double floor) -> TensorFunction {
    const MatrixXd inverses = gains.unaryExpr([&](double gain) {
      if (regularization == 0 && gain < kLostGain * most) return 0.0;
      return 1 / (std::max(gain, 0.0) + regularization + floor * most);
    });
    return [filter, weights = stored_as_tensor(inverses, each)](const Tensor& x) {
      return filter(x, weights);
    };
  };
}

double cost_of_axis_preconditioner(const ConvolutionShape& shape) {
  constexpr int64_t kLongestAxis = 2048;
  constexpr double kMostProducts = 1 << 24;
  constexpr double kNever = std::numeric_limits<double>::infinity();
  double cost = std::pow(shape.taps(), 2) * shape.input.back();
  if (cost > kMostProducts) return kNever;
  for (size_t i = 0; i < shape.window.size(); ++i) {
    const int64_t extent = shape.input[i + 1];
    if (extent > kLongestAxis || shape.window[i].size > 64) return kNever;
    cost += 2 * std::pow(extent, 3);
  }
  return cost;
}

}  // namespace cnnscope
