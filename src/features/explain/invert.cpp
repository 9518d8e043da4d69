#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/threads.h"
#include "features/explain/inversion.h"
#include "model/explain_context.h"

namespace cnnscope {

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
