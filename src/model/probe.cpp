#include "model/probe.h"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "cnnscope/picture.h"
#include "core/shape.h"
#include "graph/gradient.h"
#include "graph/kinds.h"
#include "model/input_evidence.h"
#include "model/input_size.h"

namespace cnnscope {
namespace {

constexpr int64_t kProbeSide = 128;
constexpr uint8_t kProbeJpeg[] = {
#include "model/probe.inc"
};

/// The first `count` convolutions with weights that read the input, directly or not.
std::vector<ValueId> first_convolutions(const Graph& graph, int input, size_t count) {
  const std::vector<bool> reads = dependents_of(graph, graph.inputs[input].view.value);
  std::vector<ValueId> found;
  for (ValueId id = 0; id < graph.size() && found.size() < count; ++id) {
    if (reads[id] && has_weight_kernel(graph, id)) found.push_back(id);
  }
  return found;
}

/// The end of the linear steps that start at a convolution: scales, a shift for each channel, and
/// the second half of a separable convolution.
ValueId end_of_linear_steps(const Graph& graph, ValueId end) {
  for (ValueId id = end + 1; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (std::ranges::count(node.inputs, end) == 0) continue;
    const std::optional<BinaryOp> op = binary_op(node);
    const int64_t others = op ? element_count(graph[node.inputs[node.inputs[0] == end]].shape) : 0;
    const bool per_channel = op && others == node.shape.back();
    const bool scales = op == BinaryOp::multiply && (per_channel || others == 1);
    const bool shifts = op == BinaryOp::add && per_channel;
    const auto* before = convolution_of(graph[end]);
    const bool separable = before && before->groups > 1 && has_weight_kernel(graph, id);
    if (!scales && !shifts && !separable && !is_cast(node)) break;
    end = id;
  }
  return end;
}

struct ChannelMoments {
  Eigen::ArrayXd mean;
  Eigen::ArrayXd deviation;
};

/// Those of a node, when the input's values are `at(row, column, channel)`. Nothing if it cannot
/// be computed from this input alone, is not finite, or has too few positions.
template <class Pixels>
std::optional<ChannelMoments> moments_of(const GraphPtr& graph, int input, const InputSpec& spec,
                                         ValueId node, const Pixels& at) try {
  const ValueId start = graph->inputs[input].view.value;
  const std::vector<bool> needed = ancestors_of(*graph, node);
  for (const ValueId other : input_values(*graph)) {
    if (other != start && other <= node && needed[other]) return {};
  }
  const Shape& shape = (*graph)[node].shape;
  if (shape.empty() || element_count(shape, 0, rank_of(shape) - 1) < 16) return {};

  Tensor fed((*graph)[start].shape);
  const PictureAxes axes = picture_axes(spec).value();
  Shape place(fed.shape().size());
  for (int64_t i = 0; i < fed.size(); ++i) {
    fed.data()[i] =
        at(place[axes.height], place[axes.width], axes.channels < 0 ? 0 : place[axes.channels]);
    for (size_t axis = place.size(); axis-- > 0 && ++place[axis] == fed.shape()[axis];) {
      place[axis] = 0;
    }
  }
  const Tensor values = Plan(graph, {start}, {node}, {Usage::once}).run({&fed, 1})[0];

  const int64_t channels = shape.back();
  Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(channels);
  Eigen::ArrayXd squares = sums;
  for (int64_t i = 0; i < values.size(); i += channels) {
    const Eigen::Map<const Eigen::ArrayXf> position(values.data() + i, channels);
    sums += position.cast<double>();
    squares += position.cast<double>().square();
  }
  if (!squares.allFinite()) return {};
  const double share = static_cast<double>(channels) / static_cast<double>(values.size());
  return ChannelMoments{sums * share, (squares * share - (sums * share).square()).max(0).sqrt()};
} catch (const Error&) {
  // The run that the user asked for reports it, if it needs that layer.
  return {};
}

/// The probe's values under one range. It repeats to fill a larger input.
auto probe_values(const Preprocessing& range) {
  static const Picture probe = decode_picture(std::as_bytes(std::span(kProbeJpeg)));
  return [&range](int64_t row, int64_t column, int64_t channel) {
    const int64_t colour = range.mean.size() < 3 ? 1 : range.bgr ? 2 - channel % 3 : channel % 3;
    const float pixel = probe.row(row % kProbeSide)[column % kProbeSide * 3 + colour];
    return (pixel - range.mean[channel]) / range.std[channel];
  };
}

/// The channels that weight decay has not all but removed.
std::vector<Eigen::Index> live_channels(const Eigen::ArrayXd& sizes) {
  std::vector<Eigen::Index> live;
  const double least = 0.02 * sizes.mean();
  for (Eigen::Index c = 0; c < sizes.size(); ++c) {
    if (sizes[c] > least) live.push_back(c);
  }
  return live;
}

double variance_of(const Eigen::ArrayXd& values) {
  return (values - values.mean()).square().mean();
}

}  // namespace

Probe::Probe(const Network& network, GraphPtr graph, int input)
    : graph_(std::move(graph)), input_(input), spec_(network.info().inputs[input]) {
  // First layers take any size, even where later ones do not. Those that do not keep their own.
  std::vector<Shape> shapes = input_shapes_of(*graph_);
  if (spec_.shape[0] < 0 && spec_.channel_axis != 0) shapes[input][0] = 1;
  for (const int axis : spatial_axes(spec_)) shapes[input][axis] = kProbeSide;
  try {
    GraphPtr small = network.partial_graph(shapes);
    if (!first_convolutions(*small, input, 1).empty()) graph_ = std::move(small);
  } catch (const Error&) {
    return;
  }
}

std::optional<double> Probe::offset(const Preprocessing& range) const {
  const std::vector<ValueId> first = first_convolutions(*graph_, input_, 1);
  if (first.empty()) return {};
  const ValueId end = end_of_linear_steps(*graph_, first[0]);
  const auto seen = moments_of(graph_, input_, spec_, end, probe_values(range));
  if (!seen) return {};
  const std::vector<Eigen::Index> live = live_channels(seen->deviation);
  if (live.size() < 4) return {};
  return (seen->mean(live) / seen->deviation(live)).square().log1p().mean();
}

std::optional<double> Probe::mismatch(const Preprocessing& range) const {
  const std::vector<ValueId> early = first_convolutions(*graph_, input_, 4);
  if (early.empty()) return {};
  const auto recorded = find_recorded(
      *graph_, [&](ValueId id) { return id >= early[0] && (early.size() < 4 || id < early[3]); });
  if (!recorded || !was_trained(*recorded)) return {};
  const auto seen = moments_of(graph_, input_, spec_, recorded->source, probe_values(range));
  if (!seen || seen->mean.size() != recorded->mean.size()) return {};
  const Eigen::ArrayXd deviation = as_array(recorded->variance).sqrt();
  const std::vector<Eigen::Index> live = live_channels(deviation.min(seen->deviation));
  if (live.size() < 4) return {};
  const Eigen::ArrayXd ratios = (seen->deviation / deviation).log()(live);
  // Statistics that were trained tell the strong channels from the weak, or have left 1 far behind.
  const bool fits = variance_of(ratios) < 0.5 * variance_of(seen->deviation(live).log());
  if (!fits && !(deviation.mean() > 4)) return {};
  const Eigen::ArrayXd shifts = ((seen->mean - as_array(recorded->mean)) / deviation)(live);
  return (shifts.square().log1p() + ratios.abs()).mean();
}

bool filters_suggest_bgr(const GraphPtr& graph, int input, const InputSpec& spec) {
  const std::vector<ValueId> first = first_convolutions(*graph, input, 1);
  if (first.empty() || convolution_of((*graph)[first[0]])->window.empty()) return false;
  const Tensor kernel = kernel_of(*graph, first[0]);
  const int64_t filters = kernel.shape().back();
  // A space-to-depth step repeats the three colours.
  if (kernel.shape().end()[-2] % 3 != 0) return false;
  Eigen::ArrayX3d energy = Eigen::ArrayX3d::Zero(filters, 3);
  for (int64_t row = 0; row * filters < kernel.size(); ++row) {
    const Eigen::Map<const Eigen::ArrayXf> weights(kernel.data() + row * filters, filters);
    energy.col(row % 3) += weights.square().cast<double>();
  }
  const Eigen::ArrayXd total = energy.rowwise().sum();
  const std::vector<Eigen::Index> live = live_channels(total.sqrt());
  if (live.size() < 8) return false;
  const Eigen::ArrayXd front = (energy.col(0) / total)(live);
  const Eigen::ArrayXd back = (energy.col(2) / total)(live);
  // Half as much again, and by two standard errors, which random filters seldom give.
  const double error = std::sqrt(variance_of(back - front) / static_cast<double>(live.size() - 1));
  if (!(back.mean() > 1.5 * front.mean() && back.mean() - front.mean() > 2 * error)) return false;

  // The model may have reordered the colours itself.
  const auto lit = [&](int64_t colour) {
    return moments_of(graph, input, spec, (*graph)[first[0]].inputs[0],
                      [&](int64_t, int64_t, int64_t c) { return c == colour ? 1.0F : 0.0F; });
  };
  const auto front_lit = lit(0);
  const auto middle_lit = lit(1);
  return front_lit && middle_lit && front_lit->mean[0] != middle_lit->mean[0];
}

}  // namespace cnnscope
