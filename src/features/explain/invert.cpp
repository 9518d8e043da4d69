#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/least_squares.h"
#include "core/threads.h"
#include "features/explain/synthesis.h"
#include "model/explain_context.h"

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

/// Rebuilds the context's input from its values in one layer, and measures the result. Returns it
/// with the rebuilt input in the model's own shape.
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

}  // namespace

std::string Reconstruction::describe() const {
  return fmt::format("{}: PSNR {:.1f} dB, feature error {:.3g}%, by {}", layer, psnr,
                     100 * feature_error, deconvolved ? "deconvolution" : "optimisation");
}

Inversion invert(const Job& job, const InvertOptions& options) {
  if (options.layers.empty()) fail<UsageError>("name the layer to rebuild the input from");
  if (options.steps < 1 || options.smoothness < 0 || !std::isfinite(options.smoothness)) {
    fail<UsageError>("the steps must be at least 1, and the smoothness 0 or more");
  }
  const std::string place = feed_of(job).name();
  const ThreadScope threads(job.threads());
  const ExplainContext context(job, options.input);
  const std::vector<int> layers = job.select(options.layers);
  if (const auto skipped = job.skipped(options.layers); !skipped.empty()) {
    fail("{}: {}", place, skipped.front().reason);
  }
  for (const int layer : layers) {
    within(place, [&] { context.check_reaches(context.graph.layers[layer]); });
  }

  Inversion inversion{.backdrop = context.backdrop()};
  std::vector<Tensor> inputs;
  const auto counter = [&](int64_t done) {
    if (!options.progress) return;
    options.progress(std::ssize(inputs) * options.steps + done, std::ssize(layers) * options.steps);
  };
  for (const int layer : layers) {
    auto [reconstruction, input] = within(
        place, [&] { return reconstruct(context, context.graph.layers[layer], options, counter); });
    inversion.layers.push_back(std::move(reconstruction));
    inputs.push_back(std::move(input));
  }
  inversion.values = stacked(inputs);
  return inversion;
}

}  // namespace cnnscope
