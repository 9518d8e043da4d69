// The viewer's answers about one position or class.
#include "core/error.h"
#include "core/threads.h"
#include "features/viewer/inputs.h"
#include "features/viewer/packet.h"
#include "features/viewer/run.h"
#include "model/explain_context.h"
#include "render/slices.h"

namespace cnnscope {
namespace {

/// Past this many values in the layers on the way, nothing is computed before it is asked for.
constexpr int64_t kMostValuesAhead = int64_t{1} << 27;

nlohmann::json describe_unit_field(const Region& field) {
  return {{"first", field.first}, {"size", field.size}};
}

void check_channel(const Layout& layout, int64_t channel, int64_t position) {
  if (channel < 0 || channel >= layout.channels || position < 0 || position >= layout.positions ||
      layout.batch == 0) {
    fail<UsageError>("this layer has no position {} in channel {}", position, channel);
  }
}

Rule projection_rule(const std::string& method) {
  const Rule rule = rule_named(method).value_or(Rule::gradient);
  if (rule == Rule::gradient) fail<UsageError>("a projection's method is deconvnet or guided");
  return rule;
}

}  // namespace

std::string ViewerRun::probe(int64_t layer, int64_t channel, int64_t position) const {
  const View& view = layer_at(layer).view;
  const Layout layout = layout_of(view);
  check_channel(layout, channel, position);
  const float value =
      layout.arranged(values(layer).stored).data()[position * layout.channels + channel];
  const Region field = tracer_.behind(view, layout.position(position), channel);
  return Packet().finish(
      {{"value", fmt::format("{}", value)}, {"field", describe_unit_field(field)}});
}

Job ViewerRun::traced_job() const {
  return traced_.get(origin_.id, [&] {
    JobState copy = JobState::of(job_);
    copy.traces = std::make_shared<TraceCache>(1);
    return std::move(copy).into_job();
  });
}

void ViewerRun::prepare_projections(const std::string& method, int64_t layer) const {
  const Rule rule = projection_rule(method);
  const Layer& target = layer_at(layer);
  const Graph& graph = *feed().graph;
  int64_t values = 0;
  for (int64_t i = 0; i <= layer; ++i) values += element_count(graph[layer_at(i).view.value].shape);
  if (values > kMostValuesAhead) return;
  const std::lock_guard lock(trace_mutex_);
  const ThreadScope threads(origin_.options.threads);
  const Job job = traced_job();
  const ExplainContext context(job, origin_.shown);
  context.check_reaches(target);
  context.trace(context.backward({target.view.value, context.input.node, rule}));
}

std::string ViewerRun::projection(const std::string& method, int64_t layer, int64_t channel,
                                  int64_t position) const {
  projection_rule(method);
  // Waiting for a forward run that is under way is quicker than making another.
  const std::lock_guard lock(trace_mutex_);
  const ThreadScope threads(origin_.options.threads);
  const Layout layout = layout_of(layer_at(layer).view);
  check_channel(layout, channel, position);
  ExplainOptions options{method, layer_at(layer).name, {channel}};
  options.input = origin_.shown;
  if (!layout.extents.empty()) options.at = {layout.position(position)};
  const Explanation explanation = explain(traced_job(), options);
  Packet packet;
  nlohmann::json answer = add_projection(packet, explanation);
  answer["value"] = fmt::format("{}", explanation.units.at(0).activation);
  answer["field"] = describe_unit_field(explanation.units.at(0).field);
  answer["allZero"] = explanation.all_zero;
  return packet.finish(answer);
}

std::string ViewerRun::class_map(int64_t scores, int64_t index) const {
  ExplainOptions options{.scores = scores < 0 ? "" : layer_at(scores).name};
  (scores < 0 && head_.detector ? options.box : options.class_index) = index;
  options.input = origin_.shown;
  const Explanation explanation = explain(traced_job(), options);
  const MapPlacement& placement = explanation.placement;
  if (placement.grid.empty())
    fail("layer '{}' is not known to lie in the input, so its map cannot be laid over it",
         explanation.layer);
  Shape shape = placement.grid;
  shape.push_back(1);
  Packet packet;
  return packet.finish(
      {{"tiles",
        packet.add(make_tiles(Slices(explanation.maps.at(0).reshaped(shape)).middle(), {0}))},
       {"covers", describe_cover(placement.grid, placement.to_input)},
       {"method", explanation.method == "gradcam" ? "Grad-CAM" : "HiResCAM"},
       {"layer", explanation.module.empty() ? explanation.layer : explanation.module},
       {"allZero", explanation.all_zero}});
}

}  // namespace cnnscope
