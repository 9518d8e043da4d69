#include "model/input_evidence.h"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/shape.h"
#include "graph/kinds.h"
#include "graph/quantization.h"

namespace cnnscope {
namespace {

// A plain model of photographs: the correlation of neighbouring pixels, and of two colours.
constexpr double kNeighbourCorrelation = 0.9;
constexpr double kColourCorrelation = 0.85;

double average(const Tensor& tensor) {
  const auto values = tensor.values();
  return std::accumulate(values.begin(), values.end(), 0.0) / std::max<int64_t>(tensor.size(), 1);
}

/// A node's value as x * scale + shift of the input's, where it only moves and rescales that.
std::optional<OwnScaling> scaling_at(const Graph& graph, const Node& node,
                                     const std::vector<std::optional<OwnScaling>>& known) {
  if (!node.primitive) return {};
  const bool rounds = unary_function(node, UnaryOp::round) || is_quantization_rounding(node);
  if (passes_scaling(node) || rounds) return known[node.inputs[0]];
  const std::optional<BinaryOp> op = binary_op(node);
  if (!op) return {};
  const bool reversed = graph[node.inputs[0]].constant != nullptr;
  const std::optional<OwnScaling> x = known[node.inputs[reversed ? 1 : 0]];
  const ConstantPtr& other = graph[node.inputs[reversed ? 0 : 1]].constant;
  if (!x || !other) return {};
  const double c = average(other->tensor());
  if (op == BinaryOp::add) return OwnScaling{x->scale, x->shift + c};
  if (op == BinaryOp::multiply) return OwnScaling{x->scale * c, x->shift * c};
  if (op == BinaryOp::divide && !reversed) return OwnScaling{x->scale / c, x->shift / c};
  return {};
}

/// The kernel as (taps..., inputs, outputs), with one column for each output.
struct FilterMatrix {
  Shape taps;
  int64_t inputs;
  Eigen::MatrixXd weights;
};

FilterMatrix filters_of(const Graph& graph, ValueId convolution) {
  const auto& p = *convolution_of(graph[convolution]);
  const Tensor kernel = kernel_of(graph, convolution);
  const int64_t outputs = kernel.shape().back();
  const int64_t per_group = kernel.shape().end()[-2];
  FilterMatrix filters{
      {kernel.shape().begin(), kernel.shape().end() - 2}, per_group * p.groups, {}};
  filters.weights.setZero(element_count(filters.taps) * filters.inputs, outputs);
  for (int64_t i = 0; i < kernel.size(); ++i) {
    const int64_t output = i % outputs;
    const int64_t input = output / (outputs / p.groups) * per_group + i / outputs % per_group;
    filters.weights(i / outputs / per_group * filters.inputs + input, output) = kernel.data()[i];
  }
  return filters;
}

/// Each filter's variance on photographs of unit deviation.
Eigen::ArrayXd expected_variances(const FilterMatrix& filters) {
  const int64_t terms = filters.weights.rows();
  const int64_t width = filters.taps.back();
  Eigen::MatrixXd covariance(terms, terms);
  for (int64_t i = 0; i < terms; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      const int64_t a = i / filters.inputs;
      const int64_t b = j / filters.inputs;
      const double distance = std::hypot(a / width - b / width, a % width - b % width);
      covariance(i, j) = covariance(j, i) =
          std::pow(kNeighbourCorrelation, distance) *
          (i % filters.inputs == j % filters.inputs ? 1 : kColourCorrelation);
    }
  }
  return filters.weights.cwiseProduct(covariance.lazyProduct(filters.weights)).colwise().sum();
}

/// Solves sum(W) mu = mean for the input's mean, and compares variances for its deviation.
std::optional<TrainingStatistics> fit_statistics(const FilterMatrix& filters,
                                                 const Eigen::ArrayXd& mean,
                                                 const Eigen::ArrayXd& variance) {
  const Eigen::ArrayXd expected = expected_variances(filters);
  std::vector<Eigen::Index> alive;
  for (Eigen::Index o = 0; o < variance.size(); ++o) {
    if (variance[o] > 1e-4 * variance.maxCoeff() && expected[o] > 0) alive.push_back(o);
  }
  if (std::ssize(alive) < filters.inputs + 3) return {};

  // Each filter's equation is scaled by its deviation, so that all count alike.
  Eigen::MatrixXd gains = Eigen::MatrixXd::Zero(std::ssize(alive), filters.inputs);
  Eigen::VectorXd targets(alive.size());
  for (Eigen::Index row = 0; row < gains.rows(); ++row) {
    const double deviation = std::sqrt(variance[alive[row]]);
    for (Eigen::Index term = 0; term < filters.weights.rows(); ++term) {
      gains(row, term % filters.inputs) += filters.weights(term, alive[row]) / deviation;
    }
    targets[row] = mean[alive[row]] / deviation;
  }
  const Eigen::MatrixXd normal = gains.transpose().lazyProduct(gains);
  const Eigen::VectorXd mu = normal.ldlt().solve(gains.transpose().lazyProduct(targets));
  const double residual = (gains.lazyProduct(mu) - targets).norm();

  // Filters that pass brightness depend least on how sharp the training pictures were.
  const Eigen::ArrayXd brightness = filters.weights.colwise().sum().array().square();
  double logs = 0;
  double weights = 0;
  for (const Eigen::Index o : alive) {
    const double weight = std::min(brightness[o] / expected[o], 1.0);
    logs += weight * std::log(variance[o] / expected[o]);
    weights += weight;
  }
  const TrainingStatistics statistics{mu.mean(), std::exp(logs / weights / 2)};
  // Statistics that have nothing to do with the filters leave nearly all of the mean unexplained.
  // Centred inputs leave nothing to explain.
  const bool fits = residual < 0.5 * targets.norm() || residual < 0.02 * std::sqrt(alive.size());
  // After only a few steps of training, the variances are all still near their initial 1.
  const auto spread = [&](const Eigen::ArrayXd& values) {
    return std::log(values(alive).maxCoeff() / values(alive).minCoeff());
  };
  const bool settled = spread(variance) > 0.25 * spread(expected);
  if (!fits || !settled || !std::isnormal(statistics.deviation)) return {};
  return statistics;
}

std::optional<TrainingStatistics> statistics_after(const Graph& graph, ValueId convolution) {
  const Node& node = graph[convolution];
  const auto& p = *convolution_of(node);
  const Node& kernel = graph[node.inputs[1]];
  const int64_t outputs = node.shape.back();
  // The covariance has the square of a filter's size.
  if (p.transposed || p.window.empty() || !kernel.constant ||
      element_count(kernel.shape) / outputs * p.groups > 1024) {
    return {};
  }
  const auto adds_bias = [&](ValueId id) {
    return binary_op(graph[id]) == BinaryOp::add && graph[id].inputs[0] == convolution &&
           graph[graph[id].inputs[1]].constant &&
           element_count(graph[graph[id].inputs[1]].shape) == outputs;
  };
  const auto recorded =
      find_recorded(graph, [&](ValueId id) { return id == convolution || adds_bias(id); });
  if (!recorded || recorded->mean.size() != outputs || !was_trained(*recorded)) return {};
  Eigen::ArrayXd mean = as_array(recorded->mean);
  if (recorded->source != convolution) {
    mean -= as_array(graph[graph[recorded->source].inputs[1]].constant->tensor());
  }
  return fit_statistics(filters_of(graph, convolution), mean, as_array(recorded->variance));
}

}  // namespace

std::optional<Recorded> find_recorded(const Graph& graph,
                                      const std::function<bool(ValueId)>& suits) {
  for (const Layer& layer : graph.layers) {
    const Weight* mean = weight_with_role(layer, WeightRole::moving_mean);
    const Weight* variance = weight_with_role(layer, WeightRole::moving_variance);
    if (!mean || !variance || mean->values->shape() != variance->values->shape()) continue;
    ValueId first = layer.first_node;
    while (first < layer.end_node && !graph[first].primitive) ++first;
    if (first == layer.end_node || !suits(graph[first].inputs[0])) continue;
    return Recorded{graph[first].inputs[0], mean->values->tensor(), variance->values->tensor()};
  }
  return {};
}

bool was_trained(const Recorded& recorded) {
  return std::ranges::any_of(recorded.variance.values(), [](float v) { return v != 1; }) &&
         std::ranges::any_of(recorded.mean.values(), [](float v) { return v != 0; });
}

Eigen::ArrayXd as_array(const Tensor& tensor) {
  return Eigen::Map<const Eigen::ArrayXf>(tensor.data(), tensor.size()).cast<double>();
}

InputEvidence examine_input(const Graph& graph, int input) {
  std::vector<std::optional<OwnScaling>> scalings(graph.size());
  const ValueId start = graph.inputs[input].view.value;
  scalings[start] = OwnScaling{};
  ValueId last = start;
  std::optional<ValueId> convolution;
  std::optional<InputRange> quantised;
  for (ValueId id = start + 1; id < graph.size() && !convolution; ++id) {
    const std::optional<ValueId> unrounded = rounded_source(graph, id);
    scalings[id] = unrounded ? scalings[*unrounded] : scaling_at(graph, graph[id], scalings);
    if (scalings[id]) last = id;
    const UnaryFunction* clamp = unary_function(graph[id], UnaryOp::clamp);
    const auto own = clamp ? scalings[graph[id].inputs[0]] : std::nullopt;
    if (own && clamp->b - clamp->a == 255 && !quantised) {
      quantised =
          InputRange{(clamp->a - own->shift) / own->scale, (clamp->b - own->shift) / own->scale};
    }
    if (convolution_of(graph[id]) && scalings[graph[id].inputs[0]]) convolution = id;
  }

  if (quantised)
    return {convolution ? scalings[graph[*convolution].inputs[0]] : std::nullopt, {}, quantised};
  const auto at_input = [&](TrainingStatistics statistics, ValueId id) {
    return TrainingStatistics{(statistics.mean - scalings[id]->shift) / scalings[id]->scale,
                              statistics.deviation / std::abs(scalings[id]->scale)};
  };
  if (const auto recorded =
          find_recorded(graph, [&](ValueId id) { return scalings[id].has_value(); })) {
    InputEvidence evidence{scalings[recorded->source], {}};
    if (was_trained(*recorded)) {
      evidence.statistics = at_input(
          {average(recorded->mean), std::sqrt(average(recorded->variance))}, recorded->source);
    }
    return evidence;
  }
  if (!convolution) return {scalings[last], {}};
  last = graph[*convolution].inputs[0];
  const auto statistics = statistics_after(graph, *convolution);
  return {scalings[last], statistics ? std::optional(at_input(*statistics, last)) : std::nullopt};
}

}  // namespace cnnscope
