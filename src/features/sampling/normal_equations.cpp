#include "features/sampling/normal_equations.h"

#include <Eigen/Cholesky>
#include <Eigen/SparseCholesky>
#include <algorithm>
#include <memory>

#include "core/error.h"
#include "core/shape.h"
#include "core/threads.h"

namespace cnnscope {
namespace {

using Eigen::MatrixXd;
using Sparse = Eigen::SparseMatrix<double>;

/// Solves gram x = b, where `gram` may be singular. It factors the matrix with a small shift, and
/// refines the shift away in every direction whose singular value stands out from float32's
/// rounding. The other directions stay at zero, which gives the least norm.
template <class Matrix, class Cholesky>
class ShiftedFactors {
 public:
  ShiftedFactors(const Matrix& products, double regularization) {
    Matrix identity(products.rows(), products.cols());
    identity.setIdentity();
    gram_ = products + regularization * identity;
    const double norm = (gram_.cwiseAbs() * Eigen::VectorXd::Ones(gram_.cols())).maxCoeff();
    factors_.compute(Matrix(gram_ + (norm > 0 ? norm * kShift : 1) * identity));
    if (factors_.info() != Eigen::Success) fail("the normal equations cannot be factored");
  }

  MatrixXd solve(const MatrixXd& b) const {
    MatrixXd x = MatrixXd::Zero(b.rows(), b.cols());
    for (int step = 0; step < kRefinements; ++step) {
      const MatrixXd remainder = b - gram_ * x;
      x += MatrixXd(factors_.solve(remainder));
    }
    return x;
  }

 private:
  static constexpr double kShift = 1e-11;
  static constexpr int kRefinements = 4;

  Matrix gram_;
  Cholesky factors_;
};

/// The rows of the matrix that takes one group's kernel to the output, a block at a time.
class Patches {
 public:
  Patches(ConvolutionShape shape, Tensor input) : c_(std::move(shape)), input_(std::move(input)) {}

  /// Calls term(first position, block, sum) to add up all blocks. Each column is a patch.
  template <class Term>
  MatrixXd sum(int64_t group, int64_t columns, const Term& term) const {
    const int64_t blocks = ceil_div(c_.positions(), kBlock);
    // The number of parts sets the order of the additions, so it must not follow the threads.
    const int64_t parts = std::clamp<int64_t>(kPartValues / (c_.depth() * columns), 1, 8);
    std::vector<MatrixXd> sums(parts, MatrixXd::Zero(c_.depth(), columns));
    parallel_for(parts, [&](int64_t part) {
      for (int64_t block = part; block < blocks; block += parts) {
        term(block * kBlock, patches(group, block * kBlock), sums[part]);
      }
    });
    for (int64_t part = 1; part < parts; ++part) sums[0] += sums[part];
    return std::move(sums[0]);
  }

 private:
  static constexpr int64_t kBlock = 256;
  static constexpr int64_t kPartValues = int64_t{1} << 23;

  MatrixXd patches(int64_t group, int64_t first) const {
    const int64_t inputs = c_.inputs();
    MatrixXd block = MatrixXd::Zero(c_.depth(), std::min(kBlock, c_.positions() - first));
    std::vector<ConvolutionShape::TapPosition> taps_read;
    for (int64_t i = 0; i < block.cols(); ++i) {
      c_.find_taps(first + i, taps_read);
      for (const auto& [tap, position] : taps_read) {
        std::copy_n(input_.data() + position * c_.input.back() + group * inputs, inputs,
                    &block(tap * inputs, i));
      }
    }
    return block;
  }

  ConvolutionShape c_;
  Tensor input_;
};

}  // namespace

TensorFunction factor_for_input(const ConvolutionShape& shape, const Tensor& kernel,
                                double regularization) {
  ConvolutionShape one = shape;
  one.input[0] = one.output[0] = 1;
  const ops::SparseMatrix rows = convolution_matrix(one, kernel);
  // A matrix's rows are its transpose's columns.
  const auto adjoint = std::make_shared<const Sparse>(
      Eigen::Map<const Eigen::SparseMatrix<float>>(rows.columns, rows.rows, rows.values.size(),
                                                   rows.starts.indices(), rows.indices.indices(),
                                                   rows.values.data())
          .cast<double>());
  const auto factors = std::make_shared<ShiftedFactors<Sparse, Eigen::SimplicialLLT<Sparse>>>(
      Sparse(*adjoint * Sparse(adjoint->transpose())), regularization);
  return [adjoint, factors, input = shape.input](const Tensor& y) {
    const MatrixXd outputs =
        Eigen::Map<const Eigen::MatrixXf>(y.data(), adjoint->cols(), input[0]).cast<double>();
    Tensor x(input);
    Eigen::Map<Eigen::MatrixXf>(x.data(), adjoint->rows(), input[0]) =
        factors->solve(*adjoint * outputs).cast<float>();
    return x;
  };
}

double cost_to_factor_for_input(const ConvolutionShape& shape) {
  const auto one = [](const Shape& s) {
    return static_cast<double>(element_count(s, 1, rank_of(s)));
  };
  // With its longest axis outermost, each group's A'A is banded. Reordering only improves on that.
  double band = one(shape.input) / shape.groups;
  const double whole = band;
  for (size_t i = 0; i < shape.window.size(); ++i) {
    band = std::min(band, whole * shape.window[i].size / shape.input[i + 1]);
  }
  constexpr double kPerUnknown = 500;
  const auto depth = static_cast<double>(shape.depth());
  return one(shape.input) * (band * band / 4 + kPerUnknown) +
         one(shape.output) * depth * (depth + 20);
}

TensorFunction factor_for_kernel(const ConvolutionShape& shape, const Tensor& input,
                                 double regularization) {
  constexpr int64_t kMostDepth = 8192;
  if (shape.depth() > kMostDepth) {
    fail("a filter of {} weights is past the limit of {}", shape.depth(), kMostDepth);
  }
  using Factors = ShiftedFactors<MatrixXd, Eigen::LLT<MatrixXd>>;
  const Patches patches(shape, input);
  std::vector<std::shared_ptr<const Factors>> groups;
  for (int64_t group = 0; group < shape.groups; ++group) {
    const MatrixXd lower =
        patches.sum(group, shape.depth(), [](int64_t, const MatrixXd& block, MatrixXd& sum) {
          sum.selfadjointView<Eigen::Lower>().rankUpdate(block);
        });
    groups.push_back(
        std::make_shared<Factors>(MatrixXd(lower.selfadjointView<Eigen::Lower>()), regularization));
  }
  return [shape, patches, groups](const Tensor& y) {
    const int64_t outputs = shape.outputs();
    const Eigen::Map<const Eigen::MatrixXf> wanted(y.data(), shape.output.back(),
                                                   shape.positions());
    Tensor kernel(shape.kernel);
    Eigen::Map<Eigen::MatrixXf> filters(kernel.data(), shape.output.back(), shape.depth());
    for (int64_t group = 0; group < shape.groups; ++group) {
      const MatrixXd products =
          patches.sum(group, outputs, [&](int64_t first, const MatrixXd& block, MatrixXd& sum) {
            const MatrixXd part = wanted.block(group * outputs, first, outputs, block.cols())
                                      .transpose()
                                      .cast<double>();
            sum.noalias() += block * part;
          });
      filters.middleRows(group * outputs, outputs) =
          groups[group]->solve(products).transpose().cast<float>();
    }
    return kernel;
  };
}

}  // namespace cnnscope
