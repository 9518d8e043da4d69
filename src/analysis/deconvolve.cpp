#include "analysis/deconvolve.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/axis_preconditioner.h"
#include "analysis/least_squares.h"
#include "analysis/normal_equations.h"
#include "core/error.h"
#include "core/random.h"
#include "runtime/function.h"

namespace cnnscope {
namespace {

using SolveFunction = std::function<ops::Solution(const Tensor& output)>;

/// Errors, as shares of the answer's peak.
constexpr double kExactError = 1e-4;
constexpr double kUndeterminedError = 1e-3;
/// The residual that rounding the output to float32 can explain.
constexpr double kRoundingResidual = 1e-7;

/// Costs, in scalar multiply-adds: about a millisecond, and a few seconds.
constexpr double kTrivialCost = 3e6;
constexpr double kMostDirectCost = 3e9;

TensorFunction planned_map(const Shape& input, const std::function<build::Expr(build::Expr)>& map) {
  const auto plan = plan_function({input}, [&](auto in) { return std::vector{map(in[0])}; });
  return [plan](const Tensor& x) { return plan->run({&x, 1})[0]; };
}

LinearMap convolution_map(const ConvolutionShape& c, const Tensor& kernel) {
  return {planned_map(c.input,
                      [&](const build::Expr& x) {
                        return build::convolution(x, build::constant(*x.graph, kernel), c.window,
                                                  c.groups);
                      }),
          planned_map(c.output, [&](const build::Expr& y) {
            return build::transposed_convolution(y, build::constant(*y.graph, kernel),
                                                 fitted_between(c.window, c.input, c.output),
                                                 c.groups);
          })};
}

/// Whether the shapes alone lose part of the input, or with `of_kernel` part of the kernel: some of
/// it is never read, or there are fewer equations than unknowns.
bool shapes_lose_information(const ConvolutionShape& c, bool of_kernel) {
  int64_t equations = of_kernel ? c.input[0] : c.outputs();
  int64_t unknowns = c.inputs();
  for (size_t i = 0; i < c.window.size(); ++i) {
    const WindowAxis& axis = c.window[i];
    std::vector<bool> read(of_kernel ? axis.size : c.input[i + 1]);
    int64_t readers = 0;
    for (int64_t output = 0; output < c.output[i + 1]; ++output) {
      bool reads = false;
      for (int64_t tap = 0; tap < axis.size; ++tap) {
        const int64_t at = axis.start(output) + tap * axis.dilation;
        if (at >= 0 && at < c.input[i + 1]) reads = read[of_kernel ? tap : at] = true;
      }
      readers += reads ? 1 : 0;
    }
    if (std::ranges::find(read, false) != read.end()) return true;
    equations *= readers;
    unknowns *= std::ssize(read);
  }
  return equations < unknowns;
}

ops::Solution direct_solution(Tensor x, const TensorFunction& forward, const Tensor& output) {
  const double residual = relative_distance(forward(x), output);
  return {.x = std::move(x),
          .residual = residual,
          .converged = std::isfinite(residual),
          .method = "direct"};
}

/// Iterates for about as long as a stronger method would take to set up, and only then sets it up.
class InputSolver {
 public:
  InputSolver(const ConvolutionShape& shape, const Tensor& kernel, const ops::SolveOptions& options)
      : shape_(shape), kernel_(kernel), options_(options), map_(convolution_map(shape, kernel)) {
    const double direct_cost = cost_to_factor_for_input(shape);
    factors_ = direct_cost <= kMostDirectCost;
    const double setup = factors_ ? direct_cost : cost_of_axis_preconditioner(shape);
    const auto outputs = static_cast<double>(element_count(shape.output));
    const double iteration = outputs * (2 + shape.depth() / 8.0) + 4.0 * element_count(shape.input);
    patience_ = std::min(std::max(setup / iteration, 100.0), options.max_iterations / 2.0);
    if (factors_) patience_ = std::min(patience_, kMostBeforeDirect);
    if (direct_cost <= kTrivialCost) strengthen();
    can_strengthen_ = can_strengthen_ && std::isfinite(setup);
  }

  const TensorFunction& forward() const { return map_.forward; }

  ops::Solution solve(const Tensor& output) {
    ops::Solution solution{.residual = 1};
    if (can_strengthen_) {
      iterate(solution, output, static_cast<int>(patience_));
      if (solution.converged) return solution;
      strengthen();
    }
    if (direct_) return direct_solution(direct_(output), map_.forward, output);
    if (!preconditioners_) {
      iterate(solution, output, options_.max_iterations);
      return solution;
    }
    // Rounding in the residual is amplified by the weakest gain that is inverted, into waves that
    // leave no trace in the output. So the floor comes down only as the residual does.
    double floor = options_.regularization > 0 ? kLowestFloor : floor_for(solution);
    for (double last = 1; floor > kLowestFloor && floor < last / 2;) {
      iterate(solution, output, kStageIterations, preconditioners_(floor));
      last = std::exchange(floor, floor_for(solution));
    }
    iterate(solution, output, options_.max_iterations, preconditioners_(floor));
    return solution;
  }

 private:
  /// Needing more shows a condition at which double precision gives a better answer.
  static constexpr double kMostBeforeDirect = 150;
  static constexpr double kLowestFloor = 1e-9;
  static constexpr int kStageIterations = 8;

  static double floor_for(const ops::Solution& solution) {
    return std::max(solution.residual * 1e-3, kLowestFloor);
  }

  void strengthen() {
    can_strengthen_ = false;
    if (factors_) {
      direct_ = factor_for_input(shape_, kernel_, options_.regularization);
    } else {
      preconditioners_ = axis_preconditioner(shape_, kernel_, map_, options_.regularization);
    }
  }

  /// Goes on from the solution so far.
  void iterate(ops::Solution& solution, const Tensor& output, int most,
               const TensorFunction& preconditioner = {}) const {
    const int iterations = std::min(most, options_.max_iterations - solution.iterations);
    const LeastSquaresResult result =
        solve_least_squares(map_, output,
                            {options_.regularization, options_.tolerance, iterations, solution.x,
                             preconditioner, preconditioner != nullptr});
    solution = {.x = result.x,
                .residual = result.residual,
                .converged = result.converged,
                .method = preconditioner ? "preconditioned" : "iterative",
                .iterations = solution.iterations + result.iterations};
  }

  const ConvolutionShape& shape_;
  const Tensor& kernel_;
  const ops::SolveOptions& options_;
  LinearMap map_;
  bool factors_ = false;
  bool can_strengthen_ = true;
  double patience_ = 0;
  TensorFunction direct_;
  PreconditionerFamily preconditioners_;
};

/// A small residual can hide any error, so this first solves a problem whose answer is known. That
/// shows what the kernel, float32 and the solver lose between them.
ops::Solution solve_with_trial(const SolveFunction& solve, const TensorFunction& forward,
                               const Shape& unknown, const Tensor& output) {
  // Noise holds every frequency. It has a mean too, which is what edge filters lose.
  const Tensor known = uniform_tensor(unknown, -0.5, 1, 1);
  const ops::Solution trial = solve(forward(known));
  double missed = 0;
  for (int64_t i = 0; i < known.size(); ++i) {
    missed = std::max<double>(missed, std::abs(trial.x.data()[i] - known.data()[i]));
  }
  ops::Solution solution = solve(output);
  solution.undetermined = trial.converged && missed > kUndeterminedError;
  // Without the trial's answer, nothing shows that a small residual means the end.
  solution.converged = solution.converged && trial.converged;
  // What is left unexplained is taken for noise, and amplified as rounding was in the trial.
  const double noise = solution.residual / std::max(trial.residual, kRoundingResidual);
  solution.error = std::max(missed, kRoundingResidual) * std::max(noise, 1.0);
  solution.exact = solution.converged && solution.error <= kExactError;
  return solution;
}

ops::Solution judged(const SolveFunction& solve, const TensorFunction& forward,
                     const Shape& unknown, const Tensor& output, bool shapes_lose,
                     double regularization) {
  if (!shapes_lose && regularization == 0) return solve_with_trial(solve, forward, unknown, output);
  ops::Solution solution = solve(output);
  solution.undetermined = shapes_lose;
  return solution;
}

void check_equation(const ConvolutionShape& shape, const Tensor& known, const Tensor& output,
                    double regularization) {
  if (output.shape() != shape.output) {
    fail("with these options, an input of {} and a kernel of {} give an output of {}, not {}",
         to_string(shape.input), to_string(shape.kernel), to_string(shape.output),
         to_string(output.shape()));
  }
  if (output.size() == 0) fail("the batch is empty");
  if (!std::isfinite(dot_product(known, known) + dot_product(output, output))) {
    fail("the arrays hold values that are not finite");
  }
  if (!std::isfinite(regularization) || regularization < 0) {
    fail<UsageError>("regularization must be 0 or more, not {}", regularization);
  }
}

}  // namespace

ops::Solution solve_for_input(const ConvolutionShape& shape, const Tensor& kernel,
                              const Tensor& output, const ops::SolveOptions& options) {
  check_equation(shape, kernel, output, options.regularization);
  if (!(options.tolerance >= 0 && options.tolerance < 1) || options.max_iterations < 1) {
    fail<UsageError>("tolerance must be from 0 to below 1, and max_iterations at least 1");
  }
  InputSolver solver(shape, kernel, options);
  return judged([&](const Tensor& y) { return solver.solve(y); }, solver.forward(), shape.input,
                output, shapes_lose_information(shape, false), options.regularization);
}

ops::Solution solve_for_kernel(const ConvolutionShape& shape, const Tensor& input,
                               const Tensor& output, double regularization) {
  check_equation(shape, input, output, regularization);
  const TensorFunction forward = planned_map(shape.kernel, [&](const build::Expr& kernel) {
    return build::convolution(build::constant(*kernel.graph, input), kernel, shape.window,
                              shape.groups);
  });
  const TensorFunction find = factor_for_kernel(shape, input, regularization);
  return judged([&](const Tensor& y) { return direct_solution(find(y), forward, y); }, forward,
                shape.kernel, output, shapes_lose_information(shape, true), regularization);
}

}  // namespace cnnscope
