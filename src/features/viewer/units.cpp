// The viewer's answers about one position.
#include <array>
#include <cmath>

#include "core/error.h"
#include "core/shape.h"
#include "features/viewer/inputs.h"
#include "features/viewer/packet.h"
#include "features/viewer/run.h"
#include "graph/terms.h"
#include "model/explain_context.h"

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

/// The planes that weigh most, and what the others come to.
nlohmann::json add_terms(Packet& packet, const Terms& terms) {
  constexpr std::array kKinds = {"convolution", "transposed", "maximum",
                                 "average",     "resampling", "copy"};
  constexpr int64_t kMostTerms = 1 << 16;
  const int64_t area = std::ssize(terms.rows) * std::ssize(terms.columns);
  const int64_t count = std::ssize(terms.planes);
  const bool is_maximum = terms.kind == Terms::Kind::maximum;
  const auto weight = [&](int64_t i) {
    return is_maximum ? terms.planes[i].result : std::abs(terms.planes[i].result);
  };
  nlohmann::json planes = nlohmann::json::array();
  double rest = terms.result - terms.bias.value_or(0);
  for (const int64_t i : strongest_first(count, area > kMostTerms ? 0 : area > 1 ? 3 : 5, weight)) {
    const auto part = [&](const std::vector<float>& all) {
      return packet.add(std::vector(all.begin() + i * area, all.begin() + (i + 1) * area));
    };
    const Terms::Plane& plane = terms.planes[i];
    planes.push_back({{"channel", plane.channel},
                      {"slice", plane.slice},
                      {"values", part(terms.values)},
                      {"weights", part(terms.weights)},
                      {"result", plane.result}});
    rest -= plane.result;
  }
  nlohmann::json entry = {{"kind", kKinds[static_cast<size_t>(terms.kind)]},
                          {"rows", terms.rows},
                          {"columns", terms.columns},
                          {"others", count - std::ssize(planes)},
                          {"planes", std::move(planes)},
                          {"rest", rest},
                          {"result", terms.result}};
  if (terms.bias) entry["bias"] = *terms.bias;
  return entry;
}

}  // namespace

std::string ViewerRun::probe(int64_t layer, int64_t channel, int64_t position) const {
  const View& view = layer_at(layer).view;
  const Layout layout = layout_of(view);
  check_channel(layout, channel, position);
  const float value =
      layout.arranged(values(layer).stored).data()[position * layout.channels + channel];
  const Region field = tracer_.behind(view, layout.position(position), channel);
  Packet packet;
  nlohmann::json answer = {{"value", fmt::format("{}", value)},
                           {"field", describe_unit_field(field)}};
  if (const auto operation = LayerOperation::of(*feed().graph, layer_at(layer))) {
    const std::vector<Tensor> operands = recent_operands_.get(
        layer, [&] { return JobState::of(job_).compute(operation->operands()); });
    const Shape strides = strides_of((*feed().graph)[view.value].shape);
    int64_t offset = 0;
    const Box place = layout.stored_box(position, channel);
    for (size_t axis = 0; axis < place.size(); ++axis) offset += place[axis].first * strides[axis];
    const Terms terms = operation->terms(operands, offset);
    if (std::isfinite(terms.result)) answer["terms"] = add_terms(packet, terms);
  }
  return packet.finish(answer);
}

void ViewerRun::prepare_projections(const std::string& method, int64_t layer) const {
  const Rule rule = projection_rule(method);
  const Layer& target = layer_at(layer);
  const Graph& graph = *feed().graph;
  int64_t values = 0;
  for (int64_t i = 0; i <= layer; ++i) values += element_count(graph[layer_at(i).view.value].shape);
  if (values > kMostValuesAhead) return;
  const std::lock_guard lock(trace_mutex_);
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

}  // namespace cnnscope
