#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/threads.h"
#include "features/explain/inversion.h"
#include "model/specimen_of.h"
#include "model/state.h"

namespace cnnscope {

Inversion invert(const Job& job, const InvertOptions& options) {
  if (options.layers.empty()) fail<UsageError>("name the layer to rebuild the input from");
  if (options.steps < 1 || options.smoothness < 0 || !std::isfinite(options.smoothness)) {
    fail<UsageError>("the steps must be at least 1, and the smoothness 0 or more");
  }
  const Job::State& state = job.state();
  const std::string place = state.model.path().string();
  const ThreadScope threads(state.options.threads);
  const Specimen specimen = specimen_of(job, options.input);
  const std::vector<int> layers = job.select(options.layers);
  if (const auto skipped = job.skipped(options.layers); !skipped.empty()) {
    fail("{}: {}", place, skipped.front().reason);
  }
  for (const int layer : layers) {
    within(place, [&] { check_reaches(specimen, state.graph->layers[layer]); });
  }

  Inversion inversion{.backdrop = backdrop_of(job, specimen)};
  std::vector<Tensor> inputs;
  const auto counter = [&](int64_t done) {
    if (!options.progress) return;
    options.progress(std::ssize(inputs) * options.steps + done, std::ssize(layers) * options.steps);
  };
  for (const int layer : layers) {
    auto [reconstruction, input] = within(
        place, [&] { return reconstruct(specimen, state.graph->layers[layer], options, counter); });
    inversion.layers.push_back(std::move(reconstruction));
    inputs.push_back(std::move(input));
  }
  inversion.values = stacked(inputs);
  return inversion;
}

}  // namespace cnnscope
