// Solves conv(input, kernel) = output for one operand, and says how far the answer can be trusted.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/error.h"
#include "core/least_squares.h"
#include "core/random.h"
#include "core/threads.h"
#include "features/sampling/axis_preconditioner.h"
#include "features/sampling/normal_equations.h"
#include "features/sampling/ops_windows.h"
#include "runtime/function.h"

namespace cnnscope {
namespace {

using SolveFunction = std::function<ops::Solution(const Tensor& output)>;

/// Errors, as shares of the answer's peak.
constexpr double kExactError = 1e-4;
constexpr double kUndeterminedError = 1e-3;
/// A photograph is mostly its mean, whose rounding costs it two or three times the trial's error.
constexpr double kTrialMargin = 3;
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

/// A small residual can hide any error, so a problem whose answer is known is solved first. That
/// shows what the kernel, float32 and the solver lose between them.
struct Trial {
  Trial(const SolveFunction& solve, const TensorFunction& forward, const Shape& unknown) {
    // Noise holds every frequency. It has a mean too, which is what edge filters lose.
    const Tensor known = uniform_tensor(unknown, -0.5, 1, 1);
    const ops::Solution found = solve(forward(known));
    for (int64_t i = 0; i < known.size(); ++i) {
      missed = std::max<double>(missed, std::abs(found.x.data()[i] - known.data()[i]));
    }
    residual = std::max(found.residual, kRoundingResidual);
    converged = found.converged;
  }

  double missed = kRoundingResidual;
  double residual;
  bool converged;
};

/// A trial on a small input stands for any larger input, but only if it is over
/// quickly: a condition that grows with the size would have slowed it already.
std::optional<Trial> quick_trial(const ConvolutionShape& shape, const Tensor& kernel,
                                 double tolerance) {
  constexpr int64_t kWindows = 16;
  constexpr int kIterations = 56;
  // With fewer frequencies along an axis than iterations, any condition would be over quickly.
  constexpr int64_t kFrequencies = kIterations * 3 / 2;
  Shape input = shape.input;
  input[0] = 1;
  for (size_t i = 0; i < shape.window.size(); ++i) {
    // Whole strides are cut, so that both edges stay as they are.
    const WindowAxis& axis = shape.window[i];
    const int64_t spare =
        input[i + 1] - std::max(kWindows * axis.span(), kFrequencies * axis.stride * axis.dilation);
    input[i + 1] -= std::max<int64_t>(spare, 0) / axis.stride * axis.stride;
  }
  if (element_count(input) * 4 > element_count(shape.input)) return {};
  const LinearMap map = convolution_map({input, shape.kernel, shape.window, shape.groups}, kernel);
  const auto solve = [&](const Tensor& y) {
    const LeastSquaresResult result = solve_least_squares(map, y, {0, tolerance, kIterations});
    return ops::Solution{result.x, result.residual, result.converged};
  };
  const Trial trial(solve, map.forward, input);
  if (!trial.converged || trial.missed > kExactError / 10) return {};
  return trial;
}

ops::Solution judged(const SolveFunction& solve, const std::function<Trial()>& make_trial,
                     const Tensor& output, bool shapes_lose, double regularization) {
  if (shapes_lose || regularization > 0) {
    ops::Solution solution = solve(output);
    solution.undetermined = shapes_lose;
    return solution;
  }
  const Trial trial = make_trial();
  ops::Solution solution = solve(output);
  solution.undetermined = trial.converged && trial.missed > kUndeterminedError;
  // Without the trial's answer, nothing shows that a small residual means the end.
  solution.converged = solution.converged && trial.converged;
  // What is left unexplained is taken for noise, and amplified as rounding was in the trial.
  solution.error = kTrialMargin * trial.missed * std::max(solution.residual / trial.residual, 1.0);
  solution.exact = solution.converged && solution.error <= kExactError;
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

ops::Solution solve_for_input(const ConvolutionShape& shape, const Tensor& kernel,
                              const Tensor& output, const ops::SolveOptions& options) {
  check_equation(shape, kernel, output, options.regularization);
  if (!(options.tolerance >= 0 && options.tolerance < 1) || options.max_iterations < 1) {
    fail<UsageError>("tolerance must be from 0 to below 1, and max_iterations at least 1");
  }
  InputSolver solver(shape, kernel, options);
  const SolveFunction solve = [&](const Tensor& y) { return solver.solve(y); };
  const auto trial = [&] {
    const std::optional<Trial> quick = quick_trial(shape, kernel, options.tolerance);
    return quick ? *quick : Trial(solve, solver.forward(), shape.input);
  };
  return judged(solve, trial, output, shapes_lose_information(shape, false),
                options.regularization);
}

ops::Solution solve_for_kernel(const ConvolutionShape& shape, const Tensor& input,
                               const Tensor& output, double regularization) {
  check_equation(shape, input, output, regularization);
  const TensorFunction forward = planned_map(shape.kernel, [&](const build::Expr& kernel) {
    return build::convolution(build::constant(*kernel.graph, input), kernel, shape.window,
                              shape.groups);
  });
  const TensorFunction find = factor_for_kernel(shape, input, regularization);
  const SolveFunction solve = [&](const Tensor& y) { return direct_solution(find(y), forward, y); };
  const auto trial = [&] { return Trial(solve, forward, shape.kernel); };
  return judged(solve, trial, output, shapes_lose_information(shape, true), regularization);
}

}  // namespace

ops::Solution ops::deconvolve(const Tensor& y, const Tensor& kernel, const Shape& input_shape,
                              const ConvOptions& options, const SolveOptions& solve) {
  return within("deconvolve", [&] {
    const ThreadScope scope(options.threads);
    return solve_for_input({input_shape, kernel.shape(), options}, kernel, y, solve);
  });
}

ops::Solution ops::estimate_kernel(const Tensor& x, const Tensor& y, const Shape& size,
                                   const ConvOptions& options, double regularization) {
  return within("estimate_kernel", [&] {
    const ThreadScope scope(options.threads);
    Shape kernel = per_axis(size, spatial_rank(x.shape()), "size");
    spatial_rank(y.shape());
    if (options.groups < 1 || x.shape().back() % options.groups != 0) {
      fail("{} channels do not divide into {} groups", x.shape().back(), options.groups);
    }
    kernel.insert(kernel.end(), {x.shape().back() / options.groups, y.shape().back()});
    return solve_for_kernel({x.shape(), kernel, options}, x, y, regularization);
  });
}

}  // namespace cnnscope
