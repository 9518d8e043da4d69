#include "features/explain/inversion.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/least_squares.h"

namespace cnnscope {
namespace {

/// Of all inputs that best explain `features`, the nearest to plain grey.
Tensor deconvolved_input(const ExplainContext& context, const BackwardPass& pass,
                         const Tensor& features, int64_t steps, const StepCounter& counter) {
  using enum BinaryOp;
  const auto run = [&](const Tensor& input) { return pass.forward(context.inputs_with(input)); };
  const Tensor grey =
      context.input.from_pixels(Tensor::filled(context.input.layout.shape(), 127.5F));
  const BackwardPass::Trace at_zero = run(Tensor::filled(grey.shape(), 0));
  int64_t done = 0;
  const LinearMap map{
      [&](const Tensor& x) {
        // Made large first, so that taking the biases away again loses nothing to rounding.
        const double norm = std::sqrt(dot_product(x, x));
        const Tensor gain =
            Tensor::filled({}, std::exp2(std::clamp(30 - std::logb(norm), -90., 90.)));
        return elementwise(
            divide, elementwise(subtract, run(elementwise(multiply, x, gain)).from, at_zero.from),
            gain);
      },
      [&](const Tensor& y) {
        counter(std::min(++done, steps));
        return pass.backward(at_zero, y);
      }};
  const LeastSquaresOptions options{.max_iterations =
                                        static_cast<int>(std::min<int64_t>(steps, INT32_MAX))};
  return elementwise(
      add, grey,
      solve_least_squares(map, elementwise(subtract, features, run(grey).from), options).x);
}

}  // namespace

std::pair<Reconstruction, Tensor> reconstruct(const ExplainContext& context, const Layer& layer,
                                              const InvertOptions& options,
                                              const StepCounter& counter) {
  const auto pass = context.backward({layer.view.value, context.input.node});
  const Tensor features = pass->forward(context.job.inputs).from;
  if (!std::isfinite(dot_product(features, features))) {
    fail("layer '{}' has values that are not finite, so nothing can match them", layer.name);
  }
  const Tensor input =
      pass->is_linear()
          ? deconvolved_input(context, *pass, features, options.steps, counter)
          : context.input.from_pixels(match_features(context, *pass, features, options.steps,
                                                     options.smoothness, counter));
  counter(options.steps);
  const Tensor pixels = context.input.to_pixels(input);
  const Tensor error =
      elementwise(BinaryOp::subtract, pixels, context.input.to_pixels(context.values()));
  return {{layer.name, pass->is_linear(),
           10 * std::log10(255.0 * 255 * error.size() / dot_product(error, error)),
           relative_distance(pass->forward(context.inputs_with(input)).from, features),
           batch_item(pixels)},
          input};
}

std::string Reconstruction::describe() const {
  return fmt::format("{}: PSNR {:.1f} dB, feature error {:.3g}%, by {}", layer, psnr,
                     100 * feature_error, deconvolved ? "deconvolution" : "optimisation");
}

}  // namespace cnnscope
