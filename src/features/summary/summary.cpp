#include "cnnscope/summary.h"

#include <algorithm>

#include "core/error.h"
#include "core/threads.h"
#include "features/summary/profile.h"
#include "model/costs.h"
#include "model/job.h"
#include "model/layer_fields.h"
#include "model/receptive_field.h"

namespace cnnscope {
namespace {

/// Without `inputs`, a profile is taken on noise.
Summary summary_of(const Feed& feed, const std::vector<Tensor>& inputs,
                   std::span<const std::string> patterns, bool profile) {
  const Graph& graph = *feed.graph;
  const std::vector<int> selected = feed.select(patterns);
  Summary summary = within(feed.name(), [&] {
    Summary all = count_costs(graph);
    auto fields = layer_fields(feed);
    for (size_t i = 0; i < fields.size(); ++i) all.layers[i].receptive_field = std::move(fields[i]);
    if (profile) {
      const ThreadScope threads(feed.options.threads);
      add_profile(all, feed.graph, inputs);
    }
    return all;
  });

  std::vector<LayerSummary> rows;
  rows.reserve(selected.size());
  for (const int layer : selected) {
    LayerSummary& row = rows.emplace_back(std::move(summary.layers[layer]));
    row.module = graph.layers[layer].module;
    row.grid = feed.layout(graph.layers[layer].view).grid;
  }
  summary.layers = std::move(rows);
  summary.skipped = feed.skipped(patterns);
  for (const Note& note : feed.notes) {
    if (note.kind == Note::Kind::warning) summary.warnings.push_back(note);
  }
  summary.model = feed.model.path().filename().string();
  summary.format = feed.model.format();
  summary.preprocessing = feed.preprocessing();
  summary.inputs = feed.model.inputs();
  for (size_t i = 0; i < summary.inputs.size(); ++i) {
    summary.inputs[i].shape = graph.shape(graph.inputs[i].view);
  }
  return summary;
}

}  // namespace

Summary summarize(const Job& job, std::span<const std::string> patterns, bool profile) {
  return summary_of(feed_of(job), job.inputs(), patterns, profile);
}

Summary Model::summary() const { return summary({}); }

Summary Model::summary(const SummaryOptions& options) const {
  return summary_of({*this, options.run}, {}, options.layers, options.profile);
}

PixelBox Model::receptive_field(const FieldQuery& query) const {
  // Naming a convention spares the look at the weights that choosing one takes.
  Feed feed(*this, {{.preprocess = "raw", .size = query.size}});
  const View& layer = feed.layer(query.layer).view;
  // A position is along the layer's own axes, as in its array, or else in its grid.
  feed.follows_positions = Layout(*feed.graph, layer, feed.batch).extents.size() != query.at.size();
  for (const InputFeed& input : feed.inputs) {
    const FieldTracer tracer(feed, input.number);
    const bool chosen = query.input.empty() ? tracer.depends_on_input(layer.value)
                                            : &input == &feed.input(query.input);
    if (!chosen || input.layout.axes.empty()) continue;
    const Region field = within(fmt::format("{}: layer '{}'", feed.name(), query.layer),
                                [&] { return tracer.behind(layer, query.at, query.channel); });
    PixelBox box{field.first, field.first};
    std::ranges::transform(field.first, field.size, box.stop.begin(), std::plus());
    return box;
  }
  fail<UsageError>("{}: layer '{}' depends on no {}input with spatial axes", feed.name(),
                   query.layer, query.input.empty() ? "" : "such ");
}

}  // namespace cnnscope
