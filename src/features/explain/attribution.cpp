#include "features/explain/methods.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "core/error.h"
#include "core/ordered_work.h"
#include "core/text.h"
#include "features/explain/cam_layer.h"
#include "features/explain/synthesis.h"
#include "features/explain/units.h"
#include "model/backdrop.h"
#include "model/statistics.h"

namespace cnnscope {
namespace {

using Trace = BackwardPass::Trace;

/// Random signs over this many passes estimate the sum of all channels' squared gradients.
constexpr int64_t kFieldProbes = 16;
constexpr double kEffectiveShare = 0.95;

/// The place and the weight of one of `count` points of Gauss-Legendre's rule, from 0 to 1.
std::pair<float, float> gauss_legendre(int64_t point, int64_t count) {
  const auto n = static_cast<unsigned>(count);
  double x = std::cos(std::numbers::pi * (point + 0.75) / (count + 0.5));
  double slope = 0;
  for (int newton = 0; newton < 8; ++newton) {
    slope = n * (x * std::legendre(n, x) - std::legendre(n - 1, x)) / (x * x - 1);
    x -= std::legendre(n, x) / slope;
  }
  return {static_cast<float>((1 - x) / 2), static_cast<float>(1 / ((1 - x * x) * slope * slope))};
}

}  // namespace

std::shared_ptr<const BackwardPass> pass_for(const ExplainRequest& request, BackwardRequest way,
                                             bool runs_often) {
  way.usage =
      runs_often || request.options.smooth > 0 ? Usage::repeated : request.context.feed.usage();
  return request.context.backward(way);
}

std::vector<Tensor> smoothed(const ExplainRequest& request, const BackwardPass& pass, Trace trace,
                             int64_t count,
                             const std::function<Tensor(const Trace&, int64_t)>& measure) {
  const ExplainContext& context = request.context;
  const ExplainOptions& options = request.options;
  const int64_t rounds = std::max<int64_t>(options.smooth, 1);
  std::mt19937_64 random(options.seed);
  std::vector<Tensor> means(count);
  for (int64_t round = 0; round < rounds; ++round) {
    if (options.smooth > 0) {
      const Tensor& input = context.values();
      const auto [lowest, highest] = finite_range(input);
      const Tensor noise = normal_noise(input.shape(), options.noise * (highest - lowest), random);
      trace = {};
      trace = pass.forward(context.inputs_with(elementwise(BinaryOp::add, input, noise)));
    }
    for (int64_t i = 0; i < count; ++i) {
      const Tensor result = measure(trace, i);
      means[i] = round == 0 ? result : elementwise(BinaryOp::add, means[i], result);
      request.report(round * count + i + 1, rounds * count);
    }
  }
  for (Tensor& mean : means) {
    if (rounds > 1) mean = elementwise(BinaryOp::divide, mean, rounds);
  }
  return means;
}

Explanation project_to_input(const ExplainRequest& request) {
  const ExplainContext& context = request.context;
  const ExplainOptions& options = request.options;
  const Rule rule = rule_named(options.method).value_or(Rule::gradient);
  Explanation result;
  std::vector<Tensor> projections;
  if (request.layer) {
    const Layout layout = context.layout(request.layer->view);
    const auto pass = pass_for(request, {request.layer->view.value, context.input.node, rule},
                               options.channels.size() != 1);
    Trace trace = context.trace(pass);
    const auto units = choose_units(request, layout, trace.from, false, result);
    projections = smoothed(request, *pass, std::move(trace), std::ssize(units),
                           [&](const Trace& run, int64_t i) {
                             return pass->backward(run, unit_seed(layout, units[i]));
                           });
  } else {
    const auto pass =
        pass_for(request, request.scores->backward_to(context.input.node, rule), false);
    Trace trace = context.trace(pass);
    const Tensor seed = request.scores->choose_target(trace.from, result).seed;
    projections = smoothed(request, *pass, std::move(trace), 1,
                           [&](const Trace& run, int64_t) { return pass->backward(run, seed); });
  }
  result.values = stacked(projections);
  for (const Tensor& projection : projections) {
    result.maps.push_back(batch_item(context.input.red_first(projection)));
  }
  return result;
}

Explanation integrate_gradients(const ExplainRequest& request) {
  const ExplainContext& context = request.context;
  const auto pass = pass_for(request, request.scores->backward_to(context.input.node), true);
  Explanation result;
  const Tensor seed =
      request.scores->choose_target(pass->forward(context.job.inputs).from, result).seed;
  const int64_t steps = request.steps();
  OrderedWork<Tensor> work(steps, [&](int64_t i) {
    const auto [place, weight] = gauss_legendre(i, steps);
    const Tensor on_way = elementwise(BinaryOp::multiply, context.values(), place);
    const Tensor gradient = pass->backward(pass->forward(context.inputs_with(on_way)), seed);
    return elementwise(BinaryOp::multiply, gradient, weight);
  });
  Tensor sum = Tensor::filled({}, 0);
  for (int64_t i = 0; i < steps; ++i) {
    sum = elementwise(BinaryOp::add, sum, work.next());
    request.report(i + 1, steps);
  }
  result.values = elementwise(BinaryOp::multiply, sum, context.values());
  result.maps = {batch_item(context.input.red_first(result.values))};
  return result;
}

Explanation measure_field(const ExplainRequest& request) {
  const ExplainContext& context = request.context;
  const ExplainOptions& options = request.options;
  const Layer& layer =
      request.layer ? *request.layer : default_cam_layer(context, *request.scores).layer;
  const Layout layout = context.layout(layer.view);
  Unit unit{options.channels.empty() ? -1 : options.channels[0], layout.extents};
  for (int64_t& extent : unit.at) extent /= 2;
  if (!options.at.empty()) unit.at = options.at[0];
  Explanation result{.layer = layer.name, .module = layer.module, .units = {unit}};
  within(fmt::format("layer '{}'", layer.name),
         [&] { find_fields(context, layer.view, result.units); });

  const int64_t probes = unit.channel < 0 ? kFieldProbes : 1;
  const int64_t offset = layout.position_number(unit.at) * layout.channels;
  const auto pass = pass_for(request, {layer.view.value, context.input.node}, probes > 1);
  std::mt19937_64 random(options.seed);
  const auto squared_gradient = [&](const Trace& run, int64_t) {
    Tensor seed = Tensor::filled(layout.shape(), 0);
    for (int64_t i = offset; i < seed.size(); i += layout.positions * layout.channels) {
      for (int64_t c = 0; c < layout.channels; ++c) {
        seed.data()[i + c] = unit.channel >= 0 ? c == unit.channel : random() % 2 == 0 ? 1 : -1;
      }
    }
    const Tensor gradient = pass->backward(run, layout.stored(seed));
    return elementwise(BinaryOp::multiply, gradient, gradient);
  };
  result.values = Tensor::filled(context.values().shape(), 0);
  for (const Tensor& squares :
       smoothed(request, *pass, context.trace(pass), probes, squared_gradient)) {
    result.values = elementwise(BinaryOp::add, result.values, squares);
  }
  for (float& value : result.values.values()) value = std::sqrt(value / probes);
  result.maps = {batch_item(context.input.red_first(result.values))};
  result.effective_field = region_holding(result.maps[0], kEffectiveShare);
  result.target = unit.channel < 0 ? "all channels" : fmt::format("channel {}", unit.channel);
  if (!unit.at.empty()) result.target += " at " + to_string(unit.at);
  result.notes = {
      {fmt::format("target: {}, in '{}'", result.target, layer.name)},
      {fmt::format("receptive field: {} of the input in theory, and {} holds {:.0f}% of "
                   "the squared gradient",
                   to_string(result.units[0].field.size), to_string(result.effective_field.size),
                   100 * kEffectiveShare)}};
  return result;
}

}  // namespace cnnscope
