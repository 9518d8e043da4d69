#include "cnnscope/summary.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "features/summary/profile.h"
#include "model/costs.h"
#include "model/input_size.h"
#include "model/layer_fields.h"
#include "model/receptive_field.h"
#include "model/state.h"

namespace cnnscope {
namespace {

/// The layer of exactly this name. Throws, with the reason, if there is none or it cannot run.
const Layer& layer_for_field(const Job& job, const std::string& name) {
  const Graph& graph = *job.state().graph;
  std::vector<std::string> names;
  for (const Layer& layer : graph.layers) {
    if (layer.name == name) return layer;
    names.push_back(layer.name);
  }
  for (const Skipped& layer : job.skipped()) {
    if (layer.name == name) fail("'{}' was left out: {}", name, layer.reason);
  }
  fail<UsageError>("there is no layer '{}'{}", name, suggestion(name, names));
}

PixelBox pixels_behind(const Job& job, const FieldQuery& query) {
  const View& layer = layer_for_field(job, query.layer).view;
  const std::vector<InputSpec>& inputs = job.state().model.state().network.info().inputs;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Axes axes = spatial_axes(inputs[i]);
    const FieldTracer tracer(*job.state().graph, i);
    const bool chosen =
        query.input.empty() ? tracer.depends_on_input(layer.value) : query.input == inputs[i].name;
    if (!chosen || axes.empty()) continue;
    const Box box = within(fmt::format("layer '{}'", query.layer),
                           [&] { return tracer.behind(layer, query.at, query.channel); });
    PixelBox pixels;
    for (const int axis : axes) {
      pixels.start.push_back(box[axis].first);
      pixels.stop.push_back(box[axis].last + 1);
    }
    return pixels;
  }
  if (!query.input.empty())
    fail<UsageError>("there is no input '{}' with spatial axes", query.input);
  fail<UsageError>("layer '{}' depends on no input with spatial axes", query.layer);
}

}  // namespace

Summary summarize(const Job& job, std::span<const std::string> patterns, bool profile) {
  const Job::State& state = job.state();
  const Graph& graph = *state.graph;
  const std::vector<int> selected = job.select(patterns);
  Summary summary = within(state.model.path().string(), [&] {
    Summary all = count_costs(graph);
    auto fields = layer_fields(state.model.state().network.info(), graph);
    for (size_t i = 0; i < fields.size(); ++i) all.layers[i].receptive_field = std::move(fields[i]);
    if (profile) {
      const ThreadScope threads(state.options.threads);
      add_profile(all, state.graph, state.inputs);
    }
    return all;
  });

  std::vector<LayerSummary> rows;
  rows.reserve(selected.size());
  for (const int layer : selected) rows.push_back(std::move(summary.layers[layer]));
  summary.layers = std::move(rows);
  summary.skipped = job.skipped(patterns);
  summary.model = state.model.path().filename().string();
  summary.format = state.model.format();
  summary.preprocessing = job.preprocessing();
  summary.inputs = state.model.inputs();
  for (size_t i = 0; i < summary.inputs.size(); ++i) {
    summary.inputs[i].shape = graph.shape(graph.inputs[i].view);
  }
  return summary;
}

Summary Model::summary() const { return summary({}); }

Summary Model::summary(const SummaryOptions& options) const {
  return summarize(job_without_inputs(*this, options.run), options.layers, options.profile);
}

PixelBox Model::receptive_field(const FieldQuery& query) const {
  // Naming a convention spares the look at the weights that choosing one takes.
  const Job job = job_without_inputs(*this, {{.preprocess = "raw", .size = query.size}});
  return within(path().string(), [&] { return pixels_behind(job, query); });
}

}  // namespace cnnscope
