#include "features/viewer/run.h"

#include <algorithm>

#include "core/error.h"
#include "features/viewer/inputs.h"
#include "model/changes.h"
#include "model/explain_context.h"
#include "model/read_input.h"

namespace cnnscope {
namespace {

/// The job keeps only as much of each picture as the page shows.
Job prepared(const Model& model, const ViewerRun::Origin& origin) {
  std::vector<Input> inputs = origin.inputs;
  const std::vector<LayerInfo> places = model.inputs();
  for (const auto& [name, upload] : origin.uploads) {
    const std::string_view file = *upload;
    const auto place = std::ranges::find(places, name, &LayerInfo::name) - places.begin();
    const InputSpec& spec = ModelState::of(model).network.info().inputs[place];
    inputs.push_back(within(origin.names[place], [&] {
      return decoded_input(file, spec, origin.options.picture.pixels);
    }));
  }
  JobState job = JobState::of(model.prepare(inputs, origin.options));
  for (auto& [input, picture] : job.pictures)
    picture = shown_picture(picture, job.feed.inputs[input], job.mask_colour);
  return std::move(job).into_job();
}

/// The inputs are fed as they were, so no picture is read again.
Job switched_off(const ViewerRun& run, const decltype(PageChanges::zero)& zero) {
  JobState job = JobState::of(run.job());
  const Feed& earlier = run.feed();
  RunOptions options = earlier.options;
  for (const auto& [layer, channels] : zero) {
    // An entry without channels holds the whole layer at zero already.
    const auto [entry, is_new] = options.zero.try_emplace(run.layer_at(layer).name);
    if (is_new || !entry->second.empty())
      entry->second.insert(entry->second.end(), channels.begin(), channels.end());
  }
  std::vector<bool> pictures;
  pictures.reserve(earlier.inputs.size());
  for (const InputFeed& input : earlier.inputs) pictures.push_back(input.is_picture);
  job.feed = {earlier.model, options, earlier.changes ? earlier.changes->original : earlier.graph,
              pictures};
  for (InputFeed& input : job.feed.inputs)
    input.preprocessing = earlier.inputs[input.number].preprocessing;
  job.traces = std::make_shared<TraceCache>(1);
  return std::move(job).into_job();
}

}  // namespace

ViewerRun::ViewerRun(const Model& model, const Origin& origin, Shared& shared)
    : ViewerRun(origin, shared, prepared(model, origin)) {}

ViewerRun::ViewerRun(const ViewerRun& earlier, const decltype(PageChanges::zero)& zero)
    : ViewerRun(earlier.origin_, earlier.shared_, switched_off(earlier, zero)) {
  switched_from_ = earlier.serial_;
}

ViewerRun::ViewerRun(Origin origin, Shared& shared, Job job)
    : origin_(std::move(origin)),
      shared_(shared),
      serial_(++shared.serials),
      job_(std::move(job)),
      input_(feed().input(origin_.shown).number),
      backdrop_(ExplainContext(job_, origin_.shown).backdrop()),
      head_(feed(), shared.names),
      tracer_(feed(), input_) {
  if (!head_.detector) require_fit(shared.names, head_.outputs);
}

const Layer& ViewerRun::layer_at(int64_t layer) const {
  const std::vector<Layer>& layers = feed().graph->layers;
  if (layer < 0 || layer >= std::ssize(layers)) fail<UsageError>("there is no layer {}", layer);
  return layers[layer];
}

std::vector<Tensor> ViewerRun::values_of(std::span<const ValueId> nodes, const NodeValues& known) {
  std::vector<Tensor> values;
  values.reserve(nodes.size());
  for (const ValueId id : nodes) values.push_back(known.at(id));
  return values;
}

ViewerRun::NodeValues ViewerRun::compute(std::vector<ValueId> wanted) const {
  std::ranges::sort(wanted);
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());
  const JobState& job = JobState::of(job_);
  const GraphPtr& graph = feed().graph;
  std::vector<Tensor> values;
  if (switched_from_ && !wanted.empty()) {
    // Graphs with switches at the same nodes differ only in the switches' values.
    const std::vector<ValueId>& switches = feed().changes->switches;
    const auto earlier = shared_.switched.get({*switched_from_, switches, wanted}, [&] {
      SwitchedRun run{graph, {graph, switches, wanted}};
      run.baseline = run.rerun.baseline(job.inputs);
      return std::make_shared<const SwitchedRun>(std::move(run));
    });
    if (earlier->graph == graph) return earlier->baseline;
    for (const ValueId id : switches) values.push_back((*graph)[id].constant->tensor());
    values = earlier->rerun.run(earlier->baseline, std::move(values));
  } else {
    values = job.compute(wanted);
  }
  NodeValues known;
  for (size_t i = 0; i < wanted.size(); ++i) known[wanted[i]] = values[i];
  return known;
}

LayerValues ViewerRun::layer_values(int64_t layer, const NodeValues& known) const {
  const Layer& named = layer_at(layer);
  return {named.name,
          named.type,
          static_cast<int>(layer),
          known.at(named.view.value),
          named.view.order,
          named.view.channel_axis};
}

LayerValues ViewerRun::values(int64_t layer) const {
  return recent_layers_.get(
      layer, [&] { return layer_values(layer, compute({layer_at(layer).view.value})); });
}

ViewerRun::NodeValues ViewerRun::run_for(int64_t layer) const {
  std::vector<ValueId> wanted = head_.wanted();
  wanted.push_back(layer_at(layer).view.value);
  NodeValues known = compute(wanted);
  recent_layers_.get(layer, [&] { return layer_values(layer, known); });
  return known;
}

Answer ViewerRun::read_answer(const NodeValues& known) const {
  return answer_.get(0, [&] { return head_.answer(JobState::of(job_), 0, known); });
}

Answer ViewerRun::answer() const {
  return answer_.get(0, [&] { return read_answer(compute(head_.wanted())); });
}

Job ViewerRun::traced_job() const {
  return shared_.traced.get(serial_, [&] {
    JobState copy = JobState::of(job_);
    copy.traces = std::make_shared<TraceCache>(1);
    return std::move(copy).into_job();
  });
}

}  // namespace cnnscope
