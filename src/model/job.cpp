
#include <algorithm>
#include <set>

#include "cnnscope/array_file.h"
#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "model/state.h"

namespace cnnscope {
namespace {

void stream_layers(const Job::State& job, std::span<const int> layers, bool kept,
                   const std::function<void(LayerValues)>& sink) {
  const ThreadScope threads(job.options.threads);
  std::vector<ValueId> wanted;
  for (const int layer : layers) wanted.push_back(job.graph->layers.at(layer).view.value);
  const PlanOptions options{job.options.once ? Usage::once : Usage::repeated, kept};
  // What the sink throws is about something else than the model, and keeps its own message.
  bool in_sink = false;
  try {
    job.model.state()
        .network.plan(job.graph, wanted, options)
        ->stream(job.inputs, [&](size_t i, const Tensor& value) {
          // A layer that only renames or reshapes an input must not change when the caller's array
          // does.
          const bool borrowed = kept && std::ranges::any_of(job.inputs, [&](const Tensor& input) {
                                  return input.data() == value.data();
                                });
          in_sink = true;
          sink(layer_values(*job.graph, layers[i],
                            borrowed ? Tensor(value.shape(), value.values()) : value));
          in_sink = false;
        });
  } catch (const Error& error) {
    if (in_sink) throw;
    fail("{}: {}", job.model.path().string(), error.what());
  }
}

}  // namespace

LayerValues layer_values(const Graph& graph, int layer, Tensor stored) {
  const Layer& named = graph.layers[layer];
  return {named.name,        named.type,       layer,
          std::move(stored), named.view.order, named.view.channel_axis};
}

const std::vector<LayerInfo>& Job::layers() const { return state_->listing->layers; }
const std::vector<int>& Job::outputs() const { return state_->listing->outputs; }
const std::vector<Tensor>& Job::inputs() const { return state_->inputs; }
const Preprocessing& Job::preprocessing() const { return state_->preprocessing; }
const std::vector<std::string>& Job::notes() const { return state_->notes; }

int Job::threads() const { return state_->options.threads; }

int64_t Job::batch() const {
  return inputs().empty() || inputs()[0].rank() < 2 ? 1 : inputs()[0].shape()[0];
}

std::vector<Skipped> Job::skipped(std::span<const std::string> patterns) const {
  std::set<std::string> names;
  for (const SkippedLayer& layer : state_->graph->skipped) {
    if (any_matches(patterns, layer.name)) names.insert({layer.name, layer.blocked_by});
  }
  std::vector<Skipped> skipped;
  for (const SkippedLayer& layer : state_->graph->skipped) {
    if (!names.contains(layer.name)) continue;
    const bool is_cause = !layer.cause.empty();
    skipped.push_back({layer.name, layer.type,
                       is_cause ? layer.cause : fmt::format("it depends on '{}'", layer.blocked_by),
                       is_cause});
  }
  return skipped;
}

std::vector<int> Job::select(std::span<const std::string> patterns) const {
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const auto& layer) { return any_matches({&pattern, 1}, layer.name); };
    if (std::ranges::any_of(layers(), matches) ||
        std::ranges::any_of(state_->graph->skipped, matches)) {
      continue;
    }
    std::vector<std::string> names;
    for (const LayerInfo& layer : layers()) names.push_back(layer.name);
    fail<UsageError>("{}: no layer matches '{}'{}", state_->model.path().string(), pattern,
                     suggestion(pattern, names));
  }
  std::vector<int> selected;
  for (int i = 0; i < std::ssize(layers()); ++i) {
    if (any_matches(patterns, layers()[i].name)) selected.push_back(i);
  }
  return selected;
}

std::vector<LayerValues> Job::run(std::span<const int> layers) const {
  std::vector<size_t> places(this->layers().size());
  for (size_t i = 0; i < layers.size(); ++i) places.at(layers[i]) = i;
  std::vector<LayerValues> results(layers.size());
  stream_layers(*state_, layers, true,
                [&](LayerValues layer) { results[places[layer.index]] = std::move(layer); });
  for (size_t i = 0; i < layers.size(); ++i) {
    if (places[layers[i]] != i) results[i] = results[places[layers[i]]];
  }
  return results;
}

void Job::stream(std::span<const int> layers,
                 const std::function<void(const LayerValues&)>& sink) const {
  stream_layers(*state_, layers, false, sink);
}

void dump(const Job& job, std::span<const std::string> patterns,
          const std::filesystem::path& path) {
  const std::vector<int> layers = job.select(patterns);
  NpzWriter file(path);
  job.stream(layers, [&](const LayerValues& layer) { file.add(layer.name, layer.values()); });
  file.commit();
}

}  // namespace cnnscope
