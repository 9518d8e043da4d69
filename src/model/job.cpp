
#include <algorithm>

#include "cnnscope/array_file.h"
#include "core/error.h"
#include "core/threads.h"
#include "model/job.h"

namespace cnnscope {
namespace {

void stream_layers(const JobState& job, std::span<const int> layers, bool kept,
                   const std::function<void(LayerValues)>& sink) {
  const Feed& feed = job.feed;
  const ThreadScope threads(feed.options.threads);
  std::vector<ValueId> wanted;
  for (const int layer : layers) wanted.push_back(feed.graph->layers.at(layer).view.value);
  // What the sink throws is about something else than the model, and keeps its own message.
  bool in_sink = false;
  try {
    feed.network()
        .plan(feed.graph, wanted, {feed.usage(), kept})
        ->stream(job.inputs, [&](size_t i, const Tensor& value) {
          // A layer that only renames or reshapes an input must not change when the caller's array
          // does.
          const bool borrowed = kept && std::ranges::any_of(job.inputs, [&](const Tensor& input) {
                                  return input.data() == value.data();
                                });
          in_sink = true;
          const Layer& layer = feed.graph->layers[layers[i]];
          sink({layer.name, layer.type, layers[i],
                borrowed ? Tensor(value.shape(), value.values()) : value, layer.view.order,
                layer.view.channel_axis, layer.module, feed.main_positions()});
          in_sink = false;
        });
  } catch (const Error& error) {
    if (in_sink) throw;
    fail("{}: {}", feed.name(), error.what());
  }
}

}  // namespace

std::vector<Tensor> JobState::compute(const std::vector<ValueId>& wanted) const {
  if (wanted.empty()) return {};
  return feed.network().plan(feed.graph, wanted, {feed.usage(), true})->run(inputs);
}

const std::vector<LayerInfo>& Job::layers() const { return state_->feed.layers(); }
const std::vector<int>& Job::outputs() const { return state_->feed.outputs(); }
const std::vector<Tensor>& Job::inputs() const { return state_->inputs; }
const Preprocessing& Job::preprocessing() const { return state_->feed.preprocessing(); }
const std::vector<Note>& Job::notes() const { return state_->feed.notes; }

int Job::threads() const { return state_->feed.options.threads; }

int64_t Job::batch() const { return state_->feed.batch; }

std::vector<Skipped> Job::skipped(std::span<const std::string> patterns) const {
  return state_->feed.skipped(patterns);
}

std::vector<int> Job::select(std::span<const std::string> patterns) const {
  return state_->feed.select(patterns);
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
