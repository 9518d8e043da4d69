#include "core/least_squares.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"

namespace cnnscope {
namespace {

/// Sums are taken in float within a chunk, and in double across chunks.
constexpr int64_t kChunkValues = 2048;
/// What float32 products can be trusted to, as a share of their operands.
constexpr double kProductRounding = 5e-7;
constexpr int kMostRestarts = 3;

using Chunk = Eigen::Map<const Eigen::VectorXf>;

/// Calls work(first, count) on fixed chunks, and adds up the results in order.
template <class Work>
double sum_over_chunks(int64_t size, const Work& work) {
  std::vector<double> sums(ceil_div(size, kChunkValues));
  parallel_ranges(std::ssize(sums), kChunkValues / 4, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      sums[i] = work(i * kChunkValues, std::min(kChunkValues, size - i * kChunkValues));
    }
  });
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

double chunk_dot(const Chunk& a, const Chunk& b) {
  const float sum = a.dot(b);
  const bool in_range = std::abs(sum) > 1e-25F && std::isfinite(sum);
  return in_range ? sum : a.cast<double>().dot(b.cast<double>());
}

/// Sets out = a + factor b, and returns |out|^2. `out` may be either operand.
double add_scaled(const Tensor& a, double factor, const Tensor& b, Tensor& out) {
  return sum_over_chunks(out.size(), [&](int64_t first, int64_t count) {
    Eigen::Map<Eigen::VectorXf>(out.data() + first, count) =
        Chunk(a.data() + first, count) +
        static_cast<float>(factor) * Chunk(b.data() + first, count);
    const Chunk written(out.data() + first, count);
    return chunk_dot(written, written);
  });
}

double length_of(const Tensor& a) { return std::sqrt(dot_product(a, a)); }

class ConjugateGradients {
 public:
  ConjugateGradients(const LinearMap& map, const Tensor& y, const LeastSquaresOptions& options)
      : map_(map), y_(y), options_(options), y_length_(length_of(y)) {
    const Tensor back = map.adjoint(y);
    if (!std::isfinite(y_length_ + length_of(back))) {
      fail("a least-squares problem has values that are not finite");
    }
    x_ = options.start ? Tensor(back.shape(), options.start.values())
                       : Tensor::filled(back.shape(), 0);
    x_squared_ = dot_product(x_, x_);
    // Preconditioned directions avoid what A amplifies most, so they say little about its norm.
    if (options.preconditioner) observe_gain(length_of(map.forward(back)), length_of(back));
    residual_ = options.start ? true_residual() : Tensor(y.shape(), y.values());
  }

  LeastSquaresResult solve() {
    bool converged = false;
    for (int round = 0; round <= kMostRestarts && !converged; ++round) {
      const bool settled = iterate();
      // The residual that was carried along drifts from the true one as rounding errors add up.
      Tensor carried = std::exchange(residual_, true_residual());
      if (!settled) break;
      const double drift = std::sqrt(add_scaled(carried, -1, residual_, carried));
      converged = drift <= attainable() * (y_length_ + gain_ * std::sqrt(x_squared_));
    }
    return {x_, length_of(residual_) / (y_length_ > 0 ? y_length_ : 1), iterations_, converged};
  }

 private:
  double attainable() const { return std::max(options_.tolerance, kProductRounding); }

  void observe_gain(double output_length, double input_length) {
    if (input_length > 0) gain_ = std::max(gain_, output_length / input_length);
  }

  Tensor true_residual() const {
    Tensor residual(y_.shape());
    add_scaled(y_, -1, map_.forward(x_), residual);
    return residual;
  }

  /// The direction in which the objective falls fastest.
  Tensor descent() const {
    Tensor back = map_.adjoint(residual_);
    if (options_.regularization == 0) return back;
    Tensor sum(back.shape());
    add_scaled(back, -options_.regularization, x_, sum);
    return sum;
  }

  /// Returns whether the tolerance was met.
  bool iterate() {
    const double damping = options_.regularization;
    Tensor direction = Tensor::filled(x_.shape(), 0);
    double residual_squared = dot_product(residual_, residual_);
    double previous = 0;
    for (;; ++iterations_) {
      const double misfit = std::sqrt(residual_squared + damping * x_squared_);
      if (misfit <= options_.tolerance * y_length_) return true;
      const Tensor gradient = descent();
      const double slope = length_of(gradient);
      if (slope <= attainable() * std::sqrt(gain_ * gain_ + damping) * misfit) return true;
      if (iterations_ >= options_.max_iterations) return false;

      const Tensor guided = options_.preconditioner ? options_.preconditioner(gradient) : gradient;
      const double current = dot_product(gradient, guided);
      if (options_.trusts_preconditioner && std::sqrt(current) <= options_.tolerance * y_length_) {
        return true;
      }
      const double direction_squared =
          add_scaled(guided, previous > 0 ? current / previous : 0, direction, direction);
      previous = current;
      const Tensor image = map_.forward(direction);
      const double image_squared = dot_product(image, image);
      observe_gain(std::sqrt(image_squared), std::sqrt(direction_squared));
      // An exact line search, where the textbook's step would let rounding raise the objective.
      const double step =
          dot_product(gradient, direction) / (image_squared + damping * direction_squared);
      if (!std::isfinite(static_cast<float>(step))) return false;
      x_squared_ = add_scaled(x_, step, direction, x_);
      residual_squared = add_scaled(residual_, -step, image, residual_);
    }
  }

  const LinearMap& map_;
  const Tensor& y_;
  const LeastSquaresOptions& options_;
  double y_length_;
  Tensor x_;
  double x_squared_ = 0;
  Tensor residual_;
  /// A lower bound on A's norm.
  double gain_ = 0;
  int iterations_ = 0;
};

}  // namespace

double dot_product(const Tensor& a, const Tensor& b) {
  return sum_over_chunks(a.size(), [&](int64_t first, int64_t count) {
    return chunk_dot({a.data() + first, count}, {b.data() + first, count});
  });
}

double relative_distance(const Tensor& got, const Tensor& wanted) {
  Tensor difference(wanted.shape());
  const double length = length_of(wanted);
  return std::sqrt(add_scaled(got, -1, wanted, difference)) / (length > 0 ? length : 1);
}

LeastSquaresResult solve_least_squares(const LinearMap& map, const Tensor& y,
                                       const LeastSquaresOptions& options) {
  return ConjugateGradients(map, y, options).solve();
}

}  // namespace cnnscope
